/* What the mail reader's files share. Their Python twins in arcfilter/mail are the reference. */

#ifndef ARCFILTER_MAIL_H
#define ARCFILTER_MAIL_H

#include "kernel.h"

#include <stdbool.h>
#include <stddef.h>

#ifdef __GNUC__
/* Nothing here is for other libraries, whose names might otherwise take the place of ours. */
#pragma GCC visibility push(hidden)
#endif

typedef unsigned char byte;

typedef struct {
    const byte *at, *end;
} Span;

/* Grows as needed. Once memory has run out it is `failed`, and takes no more. */
typedef struct {
    byte *data;
    size_t size, room;
    bool failed;
} Buffer;

static inline bool is_letter(byte c) { return (byte)((c | 32) - 'a') < 26; }
static inline bool is_digit(byte c) { return (byte)(c - '0') < 10; }
static inline byte lower(byte c) { return (byte)(c - 'A') < 26 ? c | 32 : c; }

static inline bool is_html_space(byte c)
{
    return c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r' || c == '\f');
}

static inline const byte *skip_spaces(const byte *at, const byte *end)
{
    while (at < end && is_html_space(*at))
        at++;
    return at;
}

/* The first `c` from `at` on, or `end`. */
static inline const byte *find_byte(const byte *at, const byte *end, byte c)
{
    const byte *found = at < end ? memchr(at, c, end - at) : NULL;
    return found ? found : end;
}

static inline bool starts_with(const byte *at, const byte *end, const char *prefix)
{
    size_t size = strlen(prefix);
    return (size_t)(end - at) >= size && memcmp(at, prefix, size) == 0;
}

/* mail_text.c */

typedef struct {
    Buffer buffer;
    byte gap; /* the white space owed before the next word: 0, a space or a line end */
} Text;

/* Distinct strings in order of arrival, each followed by `separator`. */
typedef struct {
    Buffer buffer;
    uint32_t *slots; /* an offset in the buffer plus one, or zero */
    uint64_t seed;
    int bits;
    Py_ssize_t room;
    byte separator;
} StringSet;

bool buffer_reserve(Buffer *buffer, size_t more);
void buffer_add(Buffer *buffer, const void *data, size_t size);
PyObject *buffer_to_bytes(const Buffer *buffer);
void text_add(Text *text, Span words);
bool set_open(StringSet *set, Py_ssize_t room, byte separator, uint64_t seed);
void set_add(StringSet *set, const byte *data, size_t size);
bool unescape(Buffer *out, Span text, PyObject *entities, bool in_attribute);

/* mail_tree.c. The bits are those of mail/html_elements.py. */

enum { GONE = 1, INVISIBLE = 2, TINY = 4, CLEAR = 8, HIDDEN = 15 };
enum {
    HIDES = GONE, BLOCK = 1 << 4, EMPTY = 1 << 5, RAW = 1 << 6, SHEET = 1 << 7,
    RAW_IF_CLOSED = 1 << 8, FRAME = 1 << 9, TABLE_PART = 1 << 10, RESETS = 1 << 11,
};
enum { MAX_NAME_BYTES = 16 };

/* In lower case, padded with NULs. */
typedef struct {
    byte letters[MAX_NAME_BYTES];
    size_t size;
} Name;

typedef struct {
    Name name;
    uint64_t tag;
    int state, inner;
    bool parts_words;
} Element;

typedef struct {
    Element *stack; /* max_depth + 1 of them; the first stands for the document */
    Py_ssize_t top, max_depth;
    Text *text;
} Tree;

static inline bool same_name(const Name *a, const Name *b)
{
    return memcmp(a->letters, b->letters, MAX_NAME_BYTES) == 0;
}

int tree_start(Tree *tree, const Name *name, uint64_t tag, int effect);
void tree_end(Tree *tree, const Name *name, uint64_t tag);

/* mail_tag.c. The values are again those of mail/html_elements.py. */

enum { STYLE = 1, CLASS = 2, ID = 3, ALT = 4, PLACE = 7 };
enum { LINK = 1 << 3, SAYS_HIDDEN = 1 << 4, SETS_FONT = (TINY | CLEAR) << 8 };
enum { MAX_TAG_LINKS = 8, CACHE_BITS = 6 };

/* A dict of names, with the latest answers kept so that few look-ups need a Python object. */
typedef struct {
    PyObject *dict;
    struct {
        Name name;
        uint64_t value;
    } cache[1 << CACHE_BITS];
} Table;

typedef struct {
    Name name;
    Span source, places[PLACE + 1];
    int roles, target_count;
    Span targets[MAX_TAG_LINKS];
} Tag;

/* False if an exception is set. */
bool look_up(Table *table, const Name *name, uint64_t *value);
/* Where the tag ends, or NULL on failure. A tag that the data cuts short has no `source`. */
const byte *read_tag(const byte *start, const byte *end, Table *roles, Tag *tag);
/* The start of the next end tag of this name, or NULL. */
const byte *find_closer(const byte *at, const byte *end, const Name *name);
/* `start` is just after the "<!--". */
const byte *comment_end(const byte *start, const byte *end);
/* The next "<" that is not just text. */
const byte *find_markup(const byte *at, const byte *end);

/* mail_html.c */

PyObject *scan_html(PyObject *module, PyObject *args);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#endif
