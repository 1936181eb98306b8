"""Images from files or arrays, as one stack that need not fit in memory. Nothing here needs torch."""

from soundrisk.images.files import ImageFiles, names_images, resolve
from soundrisk.images.stack import MOST_PIXELS, Stack, is_array

__all__ = ["MOST_PIXELS", "ImageFiles", "Stack", "is_array", "names_images", "resolve"]
