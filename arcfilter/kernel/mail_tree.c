/* Track which HTML elements are open, to know what is hidden. Twin: mail/html_tree_twin.py. */

#include "mail.h"

enum { HEADING = 1 << 8 };

static int group_of(uint64_t tag) { return tag >> 16 & 0xFFFF; }

/* Close the element at `depth` and all within it. */
static void close_from(Tree *tree, Py_ssize_t depth, bool misnested)
{
    int innermost = tree->stack[tree->top].state;
    for (; tree->top >= depth; tree->top--)
        if (tree->stack[tree->top].parts_words)
            tree->text->gap = '\n';
    if (misnested)
        tree->stack[tree->top].state &= innermost | GONE;
}

static void end_implied(Tree *tree, uint64_t tag)
{
    int ends = tag >> 32 & 0xFFFF, shield = tag >> 48;
    Py_ssize_t outermost = 0;
    for (Py_ssize_t depth = ends ? tree->top : 0; depth > 0; depth--) {
        int group = group_of(tree->stack[depth].tag);
        if (group & shield)
            break;
        if (group & ends)
            outermost = depth;
    }
    if (outermost)
        close_from(tree, outermost, outermost < tree->top);
}

static bool return_to_frame(Tree *tree)
{
    for (Py_ssize_t depth = tree->top; depth > 0; depth--) {
        if (tree->stack[depth].tag & FRAME) {
            close_from(tree, depth + 1, false);
            return true;
        }
    }
    return false;
}

int tree_start(Tree *tree, const Name *name, uint64_t tag, int effect)
{
    if (tree->top >= tree->max_depth)
        tree->top = 0;
    end_implied(tree, tag);
    if (tag & TABLE_PART && !return_to_frame(tree)) {
        tag = EMPTY;
        effect = BLOCK;
    }
    const Element *parent = &tree->stack[tree->top];
    int inherited = tag & TABLE_PART ? parent->inner : parent->state;
    int state = ((inherited & ~(effect >> 8 & ~GONE)) | effect) & HIDDEN;
    bool parts_words = effect & BLOCK && !(state & GONE);
    if (parts_words)
        tree->text->gap = '\n';
    if (!(tag & (EMPTY | RAW))) {
        int outer = tag & FRAME ? parent->state : state;
        tree->stack[++tree->top] = (Element){*name, tag, outer, state, parts_words};
    }
    return state;
}

void tree_end(Tree *tree, const Name *name, uint64_t tag)
{
    for (Py_ssize_t depth = tree->top; depth > 0; depth--) {
        const Element *element = &tree->stack[depth];
        if (same_name(&element->name, name) || group_of(element->tag & tag) & HEADING) {
            close_from(tree, depth, depth < tree->top);
            return;
        }
    }
    if (tag & BLOCK && !(tree->stack[tree->top].state & GONE))
        tree->text->gap = '\n';
}
