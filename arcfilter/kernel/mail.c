/* The mail reader's loops. */

#include "kernel.h"

PyMethodDef mail_methods[] = {{NULL, NULL, 0, NULL}};
