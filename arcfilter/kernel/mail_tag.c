/* Find and read HTML tags and comments. Twin: the patterns of mail/html_twin.py. */

#include "mail.h"

bool look_up(Table *table, const Name *name, uint64_t *value)
{
    uint64_t word;
    memcpy(&word, name->letters, sizeof word);
    size_t slot = word * 0x9E3779B97F4A7C15u >> (64 - CACHE_BITS);
    if (!same_name(&table->cache[slot].name, name)) {
        PyObject *key = PyBytes_FromStringAndSize((const char *)name->letters, name->size);
        PyObject *found = key ? PyDict_GetItemWithError(table->dict, key) : NULL;
        Py_XDECREF(key);
        table->cache[slot].name = *name;
        table->cache[slot].value = found ? PyLong_AsUnsignedLongLong(found) : 0;
        if (PyErr_Occurred())
            return false;
    }
    *value = table->cache[slot].value;
    return true;
}

static bool ends_name(byte c) { return c <= '>' && (c == '>' || c == '/' || is_html_space(c)); }

/* The first byte belongs to the name whatever it is. */
static const byte *read_name(const byte *at, const byte *end, Name *name, bool of_attribute)
{
    *name = (Name){{lower(*at++)}, 1};
    for (; at < end && !ends_name(*at) && !(of_attribute && *at == '='); at++)
        if (name->size < MAX_NAME_BYTES)
            name->letters[name->size++] = lower(*at);
    return at;
}

static const byte *read_value(const byte *at, const byte *end, Span *value)
{
    *value = (Span){at, at};
    at = skip_spaces(at, end);
    if (!starts_with(at, end, "="))
        return at;
    at = skip_spaces(at + 1, end);
    if (at < end && (*at == '"' || *at == '\'')) {
        *value = (Span){at + 1, find_byte(at + 1, end, *at)};
        return value->end < end ? value->end + 1 : end;
    }
    for (value->at = at; at < end && *at != '>' && !is_html_space(*at);)
        at++;
    return value->end = at;
}

/* Returns the tag's ">", or the end of the data. */
static const byte *read_attributes(const byte *at, const byte *end, Table *roles, Tag *tag)
{
    for (;;) {
        while (at < end && (*at == '/' || is_html_space(*at)))
            at++;
        if (at == end || *at == '>')
            return at;
        Name name;
        Span value;
        uint64_t role;
        at = read_value(read_name(at, end, &name, true), end, &value);
        if (!look_up(roles, &name, &role))
            return NULL;
        tag->roles |= role & 0xFFFF;
        if (!tag->places[role & PLACE].at)
            tag->places[role & PLACE] = value;
        if (role & LINK && tag->target_count < MAX_TAG_LINKS)
            tag->targets[tag->target_count++] = value;
    }
}

const byte *read_tag(const byte *start, const byte *end, Table *roles, Tag *tag)
{
    memset(tag, 0, offsetof(Tag, targets));
    const byte *at = read_name(start + 1 + (start[1] == '/'), end, &tag->name, false);
    at = read_attributes(at, end, roles, tag);
    if (at && at < end)
        tag->source = (Span){start, ++at};
    return at;
}

const byte *find_closer(const byte *at, const byte *end, const Name *name)
{
    size_t size = name->size;
    for (; (size_t)(end - (at = find_byte(at, end, '<'))) > size + 2; at++) {
        size_t same = 0;
        while (same < size && lower(at[2 + same]) == name->letters[same])
            same++;
        if (at[1] == '/' && same == size && ends_name(at[2 + size]))
            return at;
    }
    return NULL;
}

const byte *comment_end(const byte *start, const byte *end)
{
    for (const byte *at = start; (at = find_byte(at, end, '>')) < end; at++) {
        /* The opening dashes count too, in "<!-->" and "<!--->". */
        if (at[-1] == '-' && at[-2] == '-')
            return at + 1;
        if (at - start >= 3 && starts_with(at - 3, end, "--!"))
            return at + 1;
    }
    return end;
}

const byte *find_markup(const byte *at, const byte *end)
{
    for (; end - (at = find_byte(at, end, '<')) >= 2; at++)
        if (is_letter(at[1]) || at[1] == '!' || at[1] == '?' || (at[1] == '/' && end - at > 2))
            return at;
    return end;
}
