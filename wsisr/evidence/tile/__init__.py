"""`explain`: how one tile was made."""
