"""A model as one SELECT that scores its source inside the database."""
