"""What is ordered before what, and which core runs next."""
