"""This package renders a request in each of the forms that readers get. None of them is ever read back as the truth."""
