#include "native.h"

static PyObject *bind_json(PyObject *module, PyObject *args) {
    module_state *state = PyModule_GetState(module);
    PyObject *fast, *slow;
    if (!PyArg_ParseTuple(args, "OO", &fast, &slow)) return NULL;
    Py_CLEAR(state->decode_json);
    Py_CLEAR(state->decode_json_slowly);
    state->decode_json = Py_NewRef(fast);
    state->decode_json_slowly = Py_NewRef(slow);
    return NONE();
}

static PyObject *untracked(PyObject *Py_UNUSED(module), PyObject *owner) {
    if (PyObject_GC_IsTracked(owner)) PyObject_GC_UnTrack(owner);
    return Py_NewRef(owner);
}

static PyObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyObject *type = PyType_FromModuleAndSpec(module, spec, NULL);
    if (type && PyModule_AddType(module, (PyTypeObject *)type) < 0) Py_CLEAR(type);
    return type;
}

static int module_exec(PyObject *module) {
    module_state *state = PyModule_GetState(module);
    if (!(state->frame_type = (PyTypeObject *)add_type(module, &frame_spec))) return -1;
    if (!(state->option_names = Py_BuildValue("(ss)", "allow_inf_nan", "cache_mode"))) return -1;
    if (!(state->keys = PyUnicode_FromString("keys"))) return -1;
    PyType_Spec *others[] = {&frames_spec, &appender_spec};
    for (size_t i = 0; i < 2; i++) {
        PyObject *type = add_type(module, others[i]);
        if (!type) return -1;
        Py_DECREF(type);
    }
    return 0;
}

static int module_traverse(PyObject *module, visitproc visit, void *arg) {
    module_state *state = PyModule_GetState(module);
    Py_VISIT(state->frame_type);
    Py_VISIT(state->decode_json);
    Py_VISIT(state->decode_json_slowly);
    return 0;
}

static int module_clear(PyObject *module) {
    module_state *state = PyModule_GetState(module);
    Py_CLEAR(state->frame_type);
    Py_CLEAR(state->option_names);
    Py_CLEAR(state->keys);
    Py_CLEAR(state->decode_json);
    Py_CLEAR(state->decode_json_slowly);
    return 0;
}

static void module_free(void *module) { module_clear(module); }

static PyMethodDef functions[] = {
    {"bind_json", bind_json, METH_VARARGS, "Hand Frame.json jiter's decoder, and the one to try when that fails."},
    {"check_json", check_json, METH_O, "Raise unless JSON can hold the value; tell whether its types are exact."},
    {"untracked", untracked, METH_O, "Hide what ffi.gc made from the cycle collector, and return it."},
    {"join_columns", join_columns, METH_VARARGS, "All that these Frames select as columns, and each one's count."},
    {"unshare_json", unshare_json, METH_O, "Put copies in place of the dicts and lists that a value shares."},
    {0},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, module_exec}, {0}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tapehead._native",
    .m_size = sizeof(module_state),
    .m_methods = functions,
    .m_slots = slots,
    .m_traverse = module_traverse,
    .m_clear = module_clear,
    .m_free = module_free,
};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
