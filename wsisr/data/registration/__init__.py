"""Makes pairs from real scans of one tissue at several magnifications."""
