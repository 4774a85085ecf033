import sys

from ascgen.cli.start import start

sys.exit(start())
