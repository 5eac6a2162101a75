"""The file endings that count as images and as labels, in lower case."""

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .bmp .webp .avif .tif .tiff .gif .ppm .pgm .pbm .pnm".split()  # noqa: SIM905
)
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".xlsx", ".xlsm"})
LABEL_SUFFIXES = TABLE_SUFFIXES | {".txt", ".json", ".mat", ".xml"}
