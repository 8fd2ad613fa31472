/* Scan HTML in one pass. Twin: mail/html_twin.py, which states the contract.
 *
 * The tables of tags, references and styles are Python's, so the scan keeps the GIL. Functions
 * that return false or NULL have set an exception.
 */

#include "mail.h"

enum { MAX_LIMIT = 1 << 15 };

typedef struct {
    const byte *end;
    Table tags, attributes;
    PyObject *entities, *styles;
    int by_selector;
    Py_ssize_t max_link_bytes;
    Tree tree;
    Text text, alt;
    StringSet links, markup;
    Buffer sheets, scratch;
    bool hid, title_is_unclosed;
} Scan;

static bool is_empty(Span span) { return span.at == span.end; }

/* Point `text` at its unescaped form, which lasts until the scratch buffer's next use. */
static bool resolve(Scan *scan, Span *text, bool in_attribute)
{
    if (find_byte(text->at, text->end, '&') == text->end)
        return true;
    scan->scratch.size = 0;
    if (!unescape(&scan->scratch, *text, scan->entities, in_attribute))
        return false;
    *text = (Span){scan->scratch.data, scan->scratch.data + scan->scratch.size};
    return true;
}

static bool add_text(Scan *scan, Span text, int state)
{
    if (is_empty(text) || (state && scan->hid))
        return true;
    if (!resolve(scan, &text, false))
        return false;
    if (state)
        scan->hid = skip_spaces(text.at, text.end) < text.end;
    else
        text_add(&scan->text, text);
    return true;
}

/* Negative on failure. */
static int style_effect(Scan *scan, const Tag *tag)
{
    Span name = {tag->name.letters, tag->name.letters + tag->name.size};
    Span selectors[] = {name, tag->places[CLASS], tag->places[ID]};
    scan->scratch.size = 0;
    for (int i = 0; i < 3; i++) {
        if (scan->by_selector && !unescape(&scan->scratch, selectors[i], scan->entities, true))
            return -1;
        buffer_add(&scan->scratch, "", 1);
    }
    if (!unescape(&scan->scratch, tag->places[STYLE], scan->entities, true))
        return -1;
    PyObject *key = buffer_to_bytes(&scan->scratch);
    PyObject *found = key ? PyObject_GetItem(scan->styles, key) : NULL;
    long effect = found ? PyLong_AsLong(found) : 0;
    Py_XDECREF(key);
    Py_XDECREF(found);
    return PyErr_Occurred() ? -1 : effect & 0xFFFF;
}

/* Negative on failure. */
static int effect_of(Scan *scan, const Tag *tag, uint64_t kind)
{
    int effect = (kind & (HIDES | BLOCK)) | (tag->roles & SETS_FONT);
    effect |= (tag->roles & SAYS_HIDDEN ? GONE : 0) | (kind & RESETS ? SETS_FONT : 0);
    if (!scan->by_selector && is_empty(tag->places[STYLE]))
        return effect;
    int style = style_effect(scan, tag);
    if (style < 0)
        return -1;
    int overridden = (style | style >> 8) & 0xFF;
    return (effect & ~(overridden | overridden << 8)) | style;
}

/* Where the content of a raw element ends. NULL for any other, with no exception. */
static const byte *raw_end(Scan *scan, const Tag *tag, uint64_t kind)
{
    if (!(kind & RAW) || (kind & RAW_IF_CLOSED && scan->title_is_unclosed))
        return NULL;
    const byte *closer = find_closer(tag->source.end, scan->end, &tag->name);
    if (closer)
        return closer;
    scan->title_is_unclosed = true;
    return kind & RAW_IF_CLOSED ? NULL : scan->end;
}

static bool add_link(Scan *scan, Span target)
{
    Buffer *link = &scan->scratch;
    link->size = 0;
    if (!unescape(link, target, scan->entities, true))
        return false;
    size_t size = 0;
    for (size_t i = 0; i < link->size && size < (size_t)scan->max_link_bytes; i++)
        if (!is_html_space(link->data[i]))
            link->data[size++] = lower(link->data[i]);
    if (size)
        set_add(&scan->links, link->data, size);
    return true;
}

static bool describe(Scan *scan, const Tag *tag)
{
    set_add(&scan->markup, tag->name.letters, tag->name.size);
    for (int i = 0; i < tag->target_count && scan->links.room > 0; i++)
        if (!add_link(scan, tag->targets[i]))
            return false;
    Span alt = tag->places[ALT];
    if (!is_empty(alt)) {
        if (!resolve(scan, &alt, true))
            return false;
        text_add(&scan->alt, alt);
        scan->alt.gap = '\n';
    }
    return true;
}

static int current_state(const Scan *scan) { return scan->tree.stack[scan->tree.top].state; }

static void add_sheet(Scan *scan, Span piece)
{
    buffer_add(&scan->sheets, piece.at, piece.end - piece.at);
    buffer_add(&scan->sheets, "", 1);
}

/* Returns where the scan goes on. */
static const byte *start_element(Scan *scan, const Tag *tag, uint64_t kind)
{
    int effect = effect_of(scan, tag, kind);
    if (effect < 0)
        return NULL;
    Span content = {tag->source.end, raw_end(scan, tag, kind)};
    if (!content.end && kind & RAW)
        kind = effect = 0;
    int state = tree_start(&scan->tree, &tag->name, kind, effect);
    if (!((kind & RAW ? current_state(scan) : state) & (GONE | INVISIBLE)) && !describe(scan, tag))
        return NULL;
    if (!content.end)
        return content.at;
    if (kind & SHEET) {
        add_sheet(scan, tag->source);
        add_sheet(scan, content);
    } else if (!(kind & HIDES) && !add_text(scan, content, state)) {
        return NULL;
    }
    return content.end;
}

static const byte *read_element(Scan *scan, const byte *start, bool is_end)
{
    Tag tag;
    uint64_t kind;
    const byte *after = read_tag(start, scan->end, &scan->attributes, &tag);
    if (!after || !tag.source.at)
        return after;
    if (!look_up(&scan->tags, &tag.name, &kind))
        return NULL;
    if (!is_end)
        return start_element(scan, &tag, kind);
    tree_end(&scan->tree, &tag.name, kind);
    return after;
}

static const byte *read_markup(Scan *scan, const byte *at)
{
    bool is_end = at[1] == '/';
    if (is_letter(at[1 + is_end]))
        return read_element(scan, at, is_end);
    if (starts_with(at, scan->end, "<!--"))
        return comment_end(at + 4, scan->end);
    at = find_byte(at + 2, scan->end, '>');
    return at < scan->end ? at + 1 : at;
}

static bool run(Scan *scan, const byte *at)
{
    while (at && at < scan->end) {
        const byte *markup = find_markup(at, scan->end);
        if (!add_text(scan, (Span){at, markup}, current_state(scan)))
            return false;
        at = markup < scan->end ? read_markup(scan, markup) : markup;
    }
    return at != NULL;
}

static PyObject *results(Scan *scan)
{
    const Buffer *buffers[] = {&scan->text.buffer, &scan->links.buffer, &scan->markup.buffer,
                               &scan->alt.buffer, &scan->sheets};
    PyObject *tuple = PyTuple_New(6);
    for (int i = 0; tuple && i < 6; i++) {
        PyObject *item = i < 5 ? buffer_to_bytes(buffers[i]) : PyBool_FromLong(scan->hid);
        if (!item || PyTuple_SetItem(tuple, i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static void release(Scan *scan)
{
    void *blocks[] = {scan->tree.stack,        scan->text.buffer.data,   scan->alt.buffer.data,
                      scan->links.buffer.data, scan->markup.buffer.data, scan->links.slots,
                      scan->markup.slots,      scan->sheets.data,        scan->scratch.data};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        free(blocks[i]);
}

PyObject *scan_html(PyObject *module, PyObject *args)
{
    Scan scan = {0};
    const byte *data;
    Py_ssize_t size, depth, links, tokens;
    if (!PyArg_ParseTuple(args, "y#O!O!O!Op(nnnn)", &data, &size, &PyDict_Type, &scan.tags.dict,
                          &PyDict_Type, &scan.attributes.dict, &PyDict_Type, &scan.entities,
                          &scan.styles, &scan.by_selector, &depth, &links, &scan.max_link_bytes,
                          &tokens))
        return NULL;
    /* Within these, the offsets in a set fit their 32 bits. */
    if (depth < 1 || (size_t)(depth | links | scan.max_link_bytes | tokens) >= MAX_LIMIT)
        return PyErr_Format(PyExc_ValueError, "a limit is out of range");
    scan.end = data + size;
    scan.tree = (Tree){calloc(depth + 1, sizeof(Element)), 0, depth, &scan.text};
    /* An address differs from run to run, so a sender cannot prepare strings that collide. */
    uint64_t seed = (uintptr_t)module;
    PyObject *result = NULL;
    if (!scan.tree.stack || !set_open(&scan.links, links, '\n', seed) ||
        !set_open(&scan.markup, tokens, ' ', seed))
        PyErr_NoMemory();
    else if (run(&scan, data))
        result = results(&scan);
    release(&scan);
    return result;
}
