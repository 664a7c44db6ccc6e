"""The names that release 1 gave to what is now in other packages. Nothing else belongs here."""
