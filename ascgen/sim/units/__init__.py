"""The parts of a core. An op's `routine` names one of them, and its method."""
