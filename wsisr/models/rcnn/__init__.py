"""The multi-resolution RCNN."""
