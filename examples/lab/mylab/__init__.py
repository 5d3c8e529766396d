"""A package that extends fairexp from outside."""
