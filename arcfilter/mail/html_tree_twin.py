"""Track which HTML elements are open, to know what is hidden. The reference for mail_tree.c."""

from arcfilter.mail import html_elements as e


class _Element:
    __slots__ = ("name", "tag", "state", "inner", "parts_words")

    def __init__(self, name: bytes, tag: int, state: int, inner: int, parts_words: bool) -> None:
        self.name = name
        self.tag = tag
        self.state = state  # of the text and the ordinary elements in it
        self.inner = inner  # of the rows and cells in it
        self.parts_words = parts_words


class OpenElements:
    """Adds a line end to `text` wherever an element parts words."""

    def __init__(self, max_depth: int, text: bytearray) -> None:
        self._stack = [_Element(b"", 0, 0, 0, False)]
        self._max_depth = max_depth
        self._text = text

    @property
    def state(self) -> int:
        return self._stack[-1].state

    def start(self, name: bytes, tag: int, effect: int) -> int:
        """Returns the state of the new element's text."""
        if len(self._stack) > self._max_depth:
            # Forgetting them all shows what follows, which is the safe mistake.
            del self._stack[1:]
        self._end_implied(tag)
        if tag & e.TABLE_PART and not self._return_to_frame():
            tag, effect = e.EMPTY, e.BLOCK
        parent = self._stack[-1]
        inherited = parent.inner if tag & e.TABLE_PART else parent.state
        state = (inherited & ~(effect >> 8 & ~e.GONE) | effect) & e.HIDDEN
        parts_words = bool(effect & e.BLOCK and not state & e.GONE)
        if parts_words:
            self._text += b"\n"
        if not tag & (e.EMPTY | e.RAW):
            outer = parent.state if tag & e.FRAME else state
            self._stack.append(_Element(name, tag, outer, state, parts_words))
        return state

    def end(self, name: bytes, tag: int) -> None:
        for depth in range(len(self._stack) - 1, 0, -1):
            element = self._stack[depth]
            if element.name == name or (element.tag & tag) >> 16 & e.HEADING:
                self._close(depth, depth + 1 < len(self._stack))
                return
        if tag & e.BLOCK and not self.state & e.GONE:
            self._text += b"\n"

    def _end_implied(self, tag: int) -> None:
        ends, shield = tag >> 32 & 0xFFFF, tag >> 48
        outermost = 0
        for depth in range(len(self._stack) - 1 if ends else 0, 0, -1):
            group = self._stack[depth].tag >> 16 & 0xFFFF
            if group & shield:
                break
            if group & ends:
                outermost = depth
        if outermost:
            self._close(outermost, outermost + 1 < len(self._stack))

    def _return_to_frame(self) -> bool:
        for depth in range(len(self._stack) - 1, 0, -1):
            if self._stack[depth].tag & e.FRAME:
                self._close(depth + 1, False)
                return True
        return False

    def _close(self, depth: int, misnested: bool) -> None:
        innermost = self.state
        if any(element.parts_words for element in self._stack[depth:]):
            self._text += b"\n"
        del self._stack[depth:]
        if misnested:
            # A browser may reopen the inner elements, so whatever they showed stays shown.
            self._stack[-1].state &= innermost | e.GONE
