/* SPDX-License-Identifier: MIT */
/* What the files of the extension share. Calls fail in Python's way, with an exception set. */
#ifndef PINBUF_PYTHON_NATIVE_H
#define PINBUF_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <pinbuf/pinbuf.h>

#define WITH_KEYWORDS(function) (PyCFunction)(void (*)(void))(function)
#define KEYWORDS (METH_VARARGS | METH_KEYWORDS)

/* clang-format off */
#define TYPE_HEAD .ob_base = { PyObject_HEAD_INIT(NULL) 0 }
/* clang-format on */

/* Runs a statement while other Python threads go on. It keeps errno. */
#define without_gil(statement)                            \
	do {                                              \
		PyThreadState *own = PyEval_SaveThread(); \
		statement;                                \
		take_gil(own);                            \
	} while (0)

/* A thread's state while it is out of Python. A hook must not meet an exception that unwinds. */
struct absence {
	PyThreadState *own;
	PyObject *kind, *value, *trace;
};

/*
 * gil.c: leave_python() is for any thread, with or without the GIL. call_python() is how every
 * callback gets in; it gives -ECANCELED where Python has ended.
 */
void take_gil(PyThreadState *own);
struct absence leave_python(void);
void return_to_python(struct absence absence);
int call_python(int (*call)(void *context), void *context);

/* Each file adds its names to the module. */
int add_buffer(PyObject *module);
int add_checkpoint(PyObject *module);
int add_copies(PyObject *module);
int add_fence(PyObject *module);
int add_gpu(PyObject *module);
int add_heap(PyObject *module);
int add_hooks(PyObject *module);
int add_keeper(PyObject *module);
int add_lease(PyObject *module);
int add_load(PyObject *module);
int add_numpy(PyObject *module);
int add_pin(PyObject *module);
int add_process(PyObject *module);
int add_queue(PyObject *module);
int add_rows(PyObject *module);
int add_save(PyObject *module);
int add_share(PyObject *module);
int add_slots(PyObject *module);
int add_stream(PyObject *module);
int add_torch(PyObject *module);
int add_views(PyObject *module);

/* error.c: OSError with the library's text. @number is an errno of either sign. */
PyObject *raise_error(int number);
PyObject *raise_text(int number, const char *text);
PyObject *none_or_error(int result);
PyObject *number_or_error(int64_t result);

static inline PyObject *size_or_none(uint64_t size)
{
	return size == PINBUF_UNLIMITED ? Py_NewRef(Py_None) : PyLong_FromUnsignedLongLong(size);
}

/* arguments.c: parse() and the converters for "O&" return 1, or 0 on failure. */
int parse(PyObject *args, PyObject *kwargs, const char *format, const char *const *names, ...);
int to_size(PyObject *object, void *size);
int to_size_or_end(PyObject *object, void *size);
int to_timeout(PyObject *object, void *nanoseconds);
int to_unsigned(PyObject *object, void *number);
int to_mode(PyObject *object, void *mode);
int choose(PyObject *object, const char *what, const char *const *words);
PyObject *tuple_of(PyObject *iterable, size_t limit, const char *what);
struct pinbuf_file_range *parse_ranges(PyObject *iterable, size_t *count);

/* A path, or else a descriptor. */
struct file {
	PyObject *encoded;
	const char *path;
	int fd;
};

int file_from(PyObject *object, struct file *file);
void file_clear(struct file *file);

/* views.c: PyObject_GetBuffer() for DLPack's producers too. get_view() is for moving the bytes. */
bool is_array(PyObject *object);
bool is_plain_bytes(const Py_buffer *view);
PyObject *with_buffer_protocol(PyObject *object);
int get_any_view(PyObject *object, Py_buffer *view, int flags);
int get_view(PyObject *object, Py_buffer *view, int flags);
int to_address(PyObject *object, void *address);

/* pieces.c: the library's list, and what keeps its files and destinations in place. */
struct pieces {
	struct pinbuf_piece *list;
	size_t count;
	struct piece_hold *holds;
	PyObject *tuples;
};

int pieces_from(PyObject *iterable, struct pieces *pieces);
void pieces_clear(struct pieces *pieces);

/* buffer.c: buffer_adopt() takes over a reference, or raises from errno if @buf is NULL. */
PyObject *buffer_adopt(struct pinbuf *buf);
PyObject *buffer_adopt_as(PyTypeObject *type, struct pinbuf *buf);
struct pinbuf *buffer_of(PyObject *object);
int to_buffer(PyObject *object, void *buf);
void *buffer_data(struct pinbuf *buf);

/* fence.c and queue.c: these adopt as buffer_adopt() does. */
PyObject *fence_adopt(struct pinbuf_fence *fence);
PyObject *plan_adopt(struct pinbuf_plan *plan);
int to_fence(PyObject *object, void *fence);

/* heap.c */
int to_heap(PyObject *object, void *heap);
int placement(PyObject *wish, bool huge, uint64_t *node);

/* numpy.c: from now on the heap may wait for the GIL or for a GPU. */
void expect_hooks(void);

/* dlpack.c */
PyObject *dlpack_export(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *dlpack_export_view(PyObject *module, PyObject *args);
PyObject *dlpack_helper(const char *name);
PyObject *dlpack_device(PyObject *self, PyObject *unused);

/* progress.c: on_progress() is a pinbuf_progress_fn, whose context is a struct progress. */
struct progress {
	PyObject *callback; /* or None */
	int64_t next_check;
};

struct progress no_progress(void);
int on_progress(uint64_t done, uint64_t total, void *context);
int on_fill(struct pinbuf *buf, void *fill);

/* handle.c: an object of the library's, which one thread may close while others wait on it. */
struct handle {
	PyObject base;
	void *object;
	void (*destroy)(void *object);
	bool closed;
	/* Under the GIL: how many threads of which process are inside a wait. */
	unsigned int waiters;
	pid_t waiters_pid;
};

#define HANDLE_TYPE(name)                                                                    \
	TYPE_HEAD, .tp_name = "pinbuf._native." name, .tp_basicsize = sizeof(struct handle), \
		   .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,                     \
		   .tp_dealloc = handle_dealloc

/* A call that waits. One that sees signals gives -EINTR; any other is made in short turns. */
struct waiting {
	int (*call)(void *object, int64_t timeout_ns, void *context);
	const char *timed_out; /* or NULL, for the library's text */
	bool sees_signals;
};

PyObject *handle_new(PyTypeObject *type, void *object, void (*destroy)(void *object));
void *handle_get(PyObject *self);
int to_object(PyObject *object, PyTypeObject *type, void *pointer);
int wait_for(PyObject *self, const struct waiting *how, int64_t timeout_ns, void *context);
PyObject *wait_method(PyObject *self, const struct waiting *how, PyObject *args, PyObject *kwargs);
PyObject *handle_close(PyObject *self, PyObject *unused);
PyObject *handle_enter(PyObject *self, PyObject *unused);
PyObject *handle_closed(PyObject *self, void *unused);
void handle_dealloc(PyObject *self);

/*
 * Giving memory back may call a hook that is written in Python, which is gone or going once Python
 * shuts down. From then on memory is left to the kernel, unless it would be reported as a leak.
 */
static inline bool may_release(void)
{
	return Py_IsInitialized() || *(getenv("PINBUF_LEAKS") ?: "");
}

/* It may unmap a region or wait for a GPU, so it never holds the GIL. For any thread. */
#define release_memory(call)                                     \
	do {                                                     \
		if (may_release()) {                             \
			struct absence absence = leave_python(); \
                                                                 \
			(call);                                  \
			return_to_python(absence);               \
		}                                                \
	} while (0)

#define NS_PER_SECOND INT64_C(1000000000)

/* How long a long call goes without looking for signals, such as Ctrl-C. */
#define SIGNAL_CHECK_NS 50000000

static inline int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

#endif
