/* The HTML scanner's output: growing buffers, sets of strings, and character references. */

#include "mail.h"

enum { LONGEST_NAME = 32, LONGEST_LEGACY_NAME = 6, LAST_CODE = 0x10FFFF };

bool buffer_reserve(Buffer *buffer, size_t more)
{
    if (!buffer->failed && (!buffer->data || more > buffer->room - buffer->size)) {
        size_t room = buffer->size + buffer->size / 2 + more + 2048;
        byte *data = realloc(buffer->data, room);
        buffer->failed = !data;
        if (data) {
            buffer->data = data;
            buffer->room = room;
        }
    }
    return !buffer->failed;
}

void buffer_add(Buffer *buffer, const void *data, size_t size)
{
    if (size && buffer_reserve(buffer, size)) {
        memcpy(buffer->data + buffer->size, data, size);
        buffer->size += size;
    }
}

PyObject *buffer_to_bytes(const Buffer *buffer)
{
    if (buffer->failed)
        return PyErr_NoMemory();
    return PyBytes_FromStringAndSize((const char *)buffer->data, buffer->size);
}

void text_add(Text *text, Span words)
{
    Buffer *buffer = &text->buffer;
    if (!buffer_reserve(buffer, words.end - words.at + 1))
        return;
    byte *start = buffer->data, *out = start + buffer->size, gap = text->gap;
    for (const byte *at = words.at; at < words.end; at++) {
        if (is_html_space(*at)) {
            gap = gap ? gap : ' ';
            continue;
        }
        if (gap && out > start)
            *out++ = gap;
        gap = 0;
        *out++ = *at;
    }
    buffer->size = out - start;
    text->gap = gap;
}

bool set_open(StringSet *set, Py_ssize_t room, byte separator, uint64_t seed)
{
    *set = (StringSet){.seed = seed, .bits = 1, .room = room, .separator = separator};
    while ((Py_ssize_t)1 << set->bits < 2 * room)
        set->bits++;
    set->slots = calloc((size_t)1 << set->bits, sizeof *set->slots);
    return set->slots != NULL;
}

/* `data` does not hold the separator. */
void set_add(StringSet *set, const byte *data, size_t size)
{
    if (set->room <= 0)
        return;
    Buffer *buffer = &set->buffer;
    uint64_t hash = set->seed;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ data[i]) * 0x9E3779B97F4A7C15u;
    size_t slot = hash >> (64 - set->bits), mask = ((size_t)1 << set->bits) - 1;
    for (; set->slots[slot]; slot = (slot + 1) & mask) {
        size_t at = set->slots[slot] - 1;
        if (at + size < buffer->size && buffer->data[at + size] == set->separator &&
            memcmp(buffer->data + at, data, size) == 0)
            return;
    }
    set->slots[slot] = buffer->size + 1;
    set->room--;
    buffer_add(buffer, data, size);
    buffer_add(buffer, &set->separator, 1);
}

/* Add entities[name]: 1 if it is there and not empty, 0 if not, -1 on failure.
 * Only a `thorough` look-up reaches the table's __missing__. */
static int add_entity(Buffer *out, PyObject *entities, const byte *name, size_t size, bool thorough)
{
    PyObject *key = PyBytes_FromStringAndSize((const char *)name, size);
    if (!key)
        return -1;
    PyObject *found = thorough ? PyObject_GetItem(entities, key)
                               : Py_XNewRef(PyDict_GetItemWithError(entities, key));
    Py_DECREF(key);
    if (!found)
        return PyErr_Occurred() ? -1 : 0;
    char *text;
    Py_ssize_t length;
    int status = PyBytes_AsStringAndSize(found, &text, &length) < 0 ? -1 : length > 0;
    if (status > 0)
        buffer_add(out, text, length);
    Py_DECREF(found);
    return status;
}

static void add_utf8(Buffer *out, uint32_t code)
{
    static const byte leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    byte encoded[4] = {leads[more] | code >> 6 * more};
    for (int i = 1; i <= more; i++)
        encoded[i] = 0x80 | (code >> 6 * (more - i) & 0x3F);
    buffer_add(out, encoded, more + 1);
}

/* The readers of a reference start after its "&". They return where it ends: `start` if there is
 * none, and NULL on failure. */

static const byte *read_numeric(Buffer *out, const byte *start, const byte *end, PyObject *entities)
{
    bool hex = start + 1 < end && lower(start[1]) == 'x';
    const byte *digits = start + 1 + hex, *at = digits;
    uint32_t code = 0;
    for (; at < end && (is_digit(*at) || (hex && is_letter(*at) && lower(*at) <= 'f')); at++)
        if (code <= LAST_CODE)
            code = code * (hex ? 16 : 10) + (is_digit(*at) ? *at - '0' : lower(*at) - 'a' + 10);
    if (at == digits)
        return start;
    if (code >= 0x80 && code <= 0x9F) {
        if (add_entity(out, entities, &(byte){code}, 1, true) < 0)
            return NULL;
    } else {
        bool is_valid = code > 0 && code <= LAST_CODE && (code < 0xD800 || code > 0xDFFF);
        add_utf8(out, is_valid ? code : 0xFFFD);
    }
    return at + starts_with(at, end, ";");
}

static const byte *read_named(Buffer *out, const byte *start, const byte *end, PyObject *entities,
                              bool in_attribute)
{
    size_t length = 0;
    while (length < LONGEST_NAME && start + length < end &&
           (is_letter(start[length]) || is_digit(start[length])))
        length++;
    int status = 0;
    if (length >= 2 && starts_with(start + length, end, ";") &&
        (status = add_entity(out, entities, start, length + 1, true)))
        return status < 0 ? NULL : start + length + 1;
    for (size_t size = Py_MIN(length, (size_t)LONGEST_LEGACY_NAME); size >= 2; size--) {
        /* In an address, "&copy=1" is a parameter. */
        if (in_attribute && (size < length || starts_with(start + size, end, "=")))
            break;
        if ((status = add_entity(out, entities, start, size, false)))
            return status < 0 ? NULL : start + size;
    }
    return start;
}

/* Add `text` to `out` with its references replaced. False if an exception is set. */
bool unescape(Buffer *out, Span text, PyObject *entities, bool in_attribute)
{
    const byte *at = text.at, *end = text.end;
    while (at < end) {
        const byte *mark = find_byte(at, end, '&');
        buffer_add(out, at, mark - at);
        if (mark++ == end)
            break;
        at = starts_with(mark, end, "#") ? read_numeric(out, mark, end, entities)
                                         : read_named(out, mark, end, entities, in_attribute);
        if (!at)
            return false;
        if (at == mark)
            buffer_add(out, "&", 1);
    }
    if (!buffer_reserve(out, 0))
        PyErr_NoMemory();
    return !out->failed;
}
