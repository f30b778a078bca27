"""`report`: one page on a whole output."""
