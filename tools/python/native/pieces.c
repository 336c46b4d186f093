// SPDX-License-Identifier: MIT
/* A list of pinbuf.Piece, as the library takes it. */
#include "native.h"

struct piece_hold {
	struct file file;
	Py_buffer dst;
};

static int aim_at(struct pinbuf_piece *piece, PyObject *dst, Py_buffer *view)
{
	size_t size;

	if (get_view(dst, view, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE))
		return -1;
	if (piece->size == PINBUF_TO_END && piece->rows)
		piece->size = view->len / piece->rows;
	if (__builtin_mul_overflow(piece->size, piece->rows, &size) || size != (size_t)view->len) {
		PyErr_Format(PyExc_ValueError, "dst has %zd bytes, for %zu rows of %zu; slice it",
			     view->len, piece->rows, piece->size);
		return -1;
	}
	piece->data = view->buf;
	return 0;
}

static int piece_from(PyObject *tuple, struct pinbuf_piece *piece, struct piece_hold *hold)
{
	PyObject *source, *dst = Py_None;
	size_t offset = 0, pitch = 0;

	*piece = (struct pinbuf_piece){ .size = PINBUF_TO_END, .rows = 1 };
	if (!PyTuple_Check(tuple)) {
		PyErr_Format(PyExc_TypeError, "%R is no piece; give a pinbuf.Piece", tuple);
		return -1;
	}
	if (!PyArg_ParseTuple(tuple, "O|O&O&O&O&O:Piece", &source, to_size, &offset, to_size_or_end,
			      &piece->size, to_size, &piece->rows, to_size, &pitch, &dst) ||
	    file_from(source, &hold->file))
		return -1;
	piece->path = hold->file.path;
	piece->fd = hold->file.fd;
	piece->offset = offset;
	piece->pitch = pitch;
	/* To the library, no rows is the default of one. */
	if (!piece->rows)
		piece->size = 0;
	return dst == Py_None ? 0 : aim_at(piece, dst, &hold->dst);
}

/* pieces_clear() must follow, also after a failure. */
int pieces_from(PyObject *iterable, struct pieces *pieces)
{
	size_t count;

	*pieces = (struct pieces){ .tuples = tuple_of(iterable, PINBUF_MAX_FILE_RANGES, "pieces") };
	if (!pieces->tuples)
		return -1;
	count = PyTuple_GET_SIZE(pieces->tuples);
	pieces->list = PyMem_Calloc(count, sizeof(*pieces->list));
	pieces->holds = PyMem_Calloc(count, sizeof(*pieces->holds));
	if (!pieces->list || !pieces->holds) {
		PyErr_NoMemory();
		return -1;
	}
	pieces->count = count;
	for (size_t i = 0; i < count; i++)
		if (piece_from(PyTuple_GET_ITEM(pieces->tuples, i), &pieces->list[i],
			       &pieces->holds[i]))
			return -1;
	return 0;
}

void pieces_clear(struct pieces *pieces)
{
	for (size_t i = 0; i < pieces->count; i++) {
		file_clear(&pieces->holds[i].file);
		PyBuffer_Release(&pieces->holds[i].dst);
	}
	PyMem_Free(pieces->holds);
	PyMem_Free(pieces->list);
	Py_XDECREF(pieces->tuples);
}
