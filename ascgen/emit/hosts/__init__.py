"""How a kernel is called: from C++, as an aclnn operator, from PyTorch, or as a program."""
