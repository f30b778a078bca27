"""The formats that wsisr writes."""
