def sum_weights(
    hashes: bytes, keys: bytes | memoryview, weights: bytes | memoryview, /
) -> tuple[int, int]: ...
def scan_headers(
    data: bytes,
    start: int,
    end: int,
    in_part: bool,
    kept: frozenset[str],
    max_count: int,
    max_bytes: int,
    /,
) -> tuple[dict[str, bytes], int]: ...
def find_delimiter(
    body: bytes, start: int, boundaries: dict[bytes, int], /
) -> tuple[int, int, int, bool]: ...
def scan_html(
    data: bytes,
    tags: dict[bytes, int],
    attributes: dict[bytes, int],
    entities: dict[bytes, bytes],
    styles: dict[bytes, int],
    by_selector: bool,
    limits: tuple[int, int, int, int],
    /,
) -> tuple[bytes, bytes, bytes, bytes, bytes, bool]: ...
def hash_pieces(pieces: list[tuple[int, str, str, int]], /) -> tuple[bytes, bytes]: ...
