"""Program text and its syntax tree."""
