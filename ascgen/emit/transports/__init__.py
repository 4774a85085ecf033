"""How ranks reach each other: what each transport offers, and what it refuses."""
