"""How much of a view asc.print shows, in the interpreter and in the emitted code alike."""

MOST_ELEMENTS = 256  # of a larger view, each axis shows only its ends
EDGE = 3  # the items at each end
