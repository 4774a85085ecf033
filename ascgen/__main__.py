import sys

from ascgen.cli.main import main

sys.exit(main())
