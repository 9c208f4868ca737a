/* The glue takes the address of each definition, and writes that function's types into an array of
 * bytes, which comes back in the PTX. So it compiles whatever the types are, and a mismatch is
 * explained here, in the declaration's terms. */
#include "jit/cuda/internal.h"

#include <stdlib.h>

#define TYPES_ARRAY "ct_types_%d"

/* A type's byte is UNKNOWN, VOID, or its ct_dtype plus one; a pointer or a const reference adds
 * flags. */
enum { UNKNOWN = 0, VOID = 31, POINTER = 32, TO_CONST = 64, REFERENCE = 128 };
_Static_assert((int)CT_DTYPE_COUNT < VOID, "every type has a byte");

/* The first for each type is the one that messages and overloads use. */
static const struct {
    ct_dtype type;
    const char *name;
} cuda_types[] = {
    {CT_BOOL, "bool"},
    {CT_I8, "signed char"},
    {(char)-1 < 0 ? CT_I8 : CT_U8, "char"},
    {CT_I16, "short"},
    {CT_I32, "int"},
    {CT_I64, "long long"},
    {CT_I64, "long"},
    {CT_U8, "unsigned char"},
    {CT_U16, "unsigned short"},
    {CT_U32, "unsigned"},
    {CT_U64, "unsigned long long"},
    {CT_U64, "unsigned long"},
    {CT_F16, "__half"},
    {CT_BF16, "__nv_bfloat16"},
    {CT_F32, "float"},
    {CT_F64, "double"},
    {CT_F8E4M3, "__nv_fp8_e4m3"},
    {CT_F8E5M2, "__nv_fp8_e5m2"},
    {CT_F8E8M0, "__nv_fp8_e8m0"},
};

const char *ct_cuda_type_name(ct_dtype type)
{
    for (int i = 0; i < CT_COUNT_OF(cuda_types); i++)
        if (cuda_types[i].type == type)
            return cuda_types[i].name;
    return NULL;
}

/* `pick` takes a plain function as it is, and uses the declared type to choose among overloads.
 * Every name has our prefix, as the options and the files may define any other as a macro. */
static const char templates[] =
    "template <class ct_T> constexpr int ct_code<const ct_T> = ct_code<ct_T>;\n"
    "template <class ct_T> constexpr int ct_code<volatile ct_T> = ct_code<ct_T>;\n"
    "template <class ct_T> constexpr int ct_code<const volatile ct_T> = ct_code<ct_T>;\n"
    "template <class ct_T> constexpr int ct_code<ct_T *> = ct_pointer(ct_code<ct_T>, 0);\n"
    "template <class ct_T> constexpr int ct_code<const ct_T *> = ct_pointer(ct_code<ct_T>, 1);\n"
    "template <class ct_T> struct ct_bare { using ct_type = ct_T; };\n"
    "template <class ct_T> struct ct_bare<const ct_T &> { using ct_type = ct_T; };\n"
    "template <class ct_T> using ct_value = typename ct_bare<ct_T>::ct_type;\n"
    "template <class ct_T> constexpr bool ct_is_number =\n"
    "    ct_is_number_code(ct_code<ct_value<ct_T>>);\n"
    "template <class ct_F> struct ct_types;\n"
    "template <class ct_R, class... ct_A> struct ct_types<ct_R (*)(ct_A...)> {\n"
    "    unsigned char ct_at[2 + sizeof...(ct_A)] = {\n"
    "        sizeof...(ct_A) < 255 ? sizeof...(ct_A) : 255, ct_code<ct_R>, ct_code<ct_A>...};\n"
    "};\n"
    "template <class ct_Declared> struct ct_pick {\n"
    "    template <class ct_R, class... ct_A>\n"
    "    static constexpr __device__ auto ct_from(ct_R (*ct_f)(ct_A...), int) { return ct_f; }\n"
    "    static constexpr __device__ ct_Declared *ct_from(ct_Declared *ct_f, long)\n"
    "    { return ct_f; }\n"
    "};\n"
    "template <class ct_To, class ct_From>\n"
    "__device__ __forceinline__ ct_To ct_bits(ct_From ct_from)\n"
    "{\n"
    "    ct_To ct_to{};\n"
    "    memcpy(&ct_to, &ct_from, sizeof ct_to < sizeof ct_from ? sizeof ct_to : sizeof ct_from);\n"
    "    return ct_to;\n"
    "}\n"
    "template <class ct_Bits, auto ct_f, class ct_R, class... ct_A, class... ct_B>\n"
    "__device__ __forceinline__ ct_Bits ct_call(ct_R (*)(ct_A...), ct_B... ct_words)\n"
    "{\n"
    "    if constexpr (sizeof...(ct_A) == sizeof...(ct_B) &&\n"
    "                  (ct_is_number<ct_R> && ... && ct_is_number<ct_A>))\n"
    "        return ct_bits<ct_Bits>(ct_f(ct_bits<ct_value<ct_A>>(ct_words)...));\n"
    "    else\n"
    "        return 0;\n"
    "}\n";

static ct_text begin_glue(ct_compilation *c, const ct_cuda_files *files)
{
    ct_text glue = {0};
    ct_append(c, &glue,
              "#line %d\n"
              "struct __half; struct __nv_bfloat16; struct __nv_fp8_e4m3; struct __nv_fp8_e5m2;\n"
              "struct __nv_fp8_e8m0;\n"
              "constexpr __device__ bool ct_is_number_code(int ct_byte)\n"
              "{ return ct_byte && ct_byte < %d; }\n"
              "constexpr __device__ int ct_pointer(int ct_byte, bool ct_to_const)\n"
              "{ return ct_byte < %d ? ct_byte + %d + ct_to_const * %d : 0; }\n"
              "template <class ct_T> constexpr int ct_code = 0;\n"
              "template <class ct_T> constexpr int ct_code<const ct_T &> = ct_code<ct_T> | %d;\n"
              "template <> constexpr int ct_code<void> = %d;\n",
              CT_GLUE_PRELUDE_LINE, VOID, POINTER, POINTER, TO_CONST, REFERENCE, VOID);
    for (int i = 0; i < CT_COUNT_OF(cuda_types); i++)
        ct_append(c, &glue, "template <> constexpr int ct_code<%s> = %d;\n", cuda_types[i].name,
                  cuda_types[i].type + 1);
    ct_append(c, &glue, "%s", templates);
    for (int i = 0; i < files->count; i++)
        ct_append(c, &glue, "#include \"%s\"\n", files->labels[i]);
    return glue;
}

static void append_types_array(ct_compilation *c, ct_text *glue, int number, const char *type)
{
    ct_append(c, glue, "extern \"C\" __device__ const ct_types<%s> " TYPES_ARRAY " = {};\n", type,
              number);
}

static const char *bits_type(ct_dtype type)
{
    return ct_dtype_bits(type) == 64 ? "unsigned long long" : "unsigned";
}

static const char *require_type(ct_compilation *c, ct_dtype type, const char *user, ct_loc loc)
{
    const char *name = ct_cuda_type_name(type);
    if (!name)
        ct_fail(c, loc, "'%s' uses %s, for which CUDA C++ has no type", user, ct_dtype_name(type));
    return name;
}

static const char *declared_parameters(ct_compilation *c, const ct_extern *function)
{
    ct_text list = {0};
    ct_append(c, &list, "(");
    for (int i = 0; i < function->parameter_count; i++)
        ct_append(c, &list, "%s%s", i ? ", " : "",
                  require_type(c, function->parameters[i], function->name, function->loc));
    ct_append(c, &list, ")");
    return list.data;
}

const char *ct_function_glue(ct_compilation *c, const ct_cuda_files *files, const ct_kernel *kernel)
{
    ct_text glue = begin_glue(c, files);
    for (int n = 0; n < kernel->externs.count; n++) {
        const ct_extern *function = &kernel->externs.at[n];
        const char *address =
            ct_format(c, "ct_pick<%s%s>::ct_from(&::%s, 0)",
                      require_type(c, function->result, function->name, function->loc),
                      declared_parameters(c, function), function->name);
        const char *result = bits_type(function->result);
        ct_append(c, &glue, "#line %d\nextern \"C\" __device__ %s " CT_EXTERN_PREFIX "%s(", n + 1,
                  result, function->name);
        for (int i = 0; i < function->parameter_count; i++)
            ct_append(c, &glue, "%s%s ct_%d", i ? ", " : "", bits_type(function->parameters[i]), i);
        ct_append(c, &glue, ") { return ct_call<%s, %s>(decltype(%s){}", result, address, address);
        for (int i = 0; i < function->parameter_count; i++)
            ct_append(c, &glue, ", ct_%d", i);
        ct_append(c, &glue, "); } ");
        append_types_array(c, &glue, n, ct_format(c, "decltype(%s)", address));
    }
    return glue.data;
}

const char *ct_kernel_glue(ct_compilation *c, const ct_cuda_files *files, const char *name,
                           bool omits_integers)
{
    ct_text glue = begin_glue(c, files);
    ct_append(c, &glue,
              "#line 1\nusing ct_kernel_type = decltype(ct_pick<void()>::ct_from(&::%s, 0)); ",
              name);
    append_types_array(c, &glue, 0, "ct_kernel_type");
    if (omits_integers)
        ct_append(c, &glue,
                  "template <int ct_N> __device__ auto ct_takes(int) -> "
                  "decltype((void)&::%.*s, ct_N>, char{});\n"
                  "template <int ct_N> __device__ int ct_takes(long);\n"
                  "static_assert(sizeof ct_takes<1>(0) > 1, \"the template has an integer "
                  "parameter, which the generics do not fit\");\n",
                  (int)strlen(name) - 1, name);
    return glue.data;
}

/* ---- Reading the types back ---- */

typedef struct {
    uint8_t count, result, parameters[UINT8_MAX];
} function_type;

/* PTX leaves out an initialiser's last zeros. */
static function_type read_types(ct_compilation *c, const char *ptx, int number)
{
    const char *at = strstr(ptx, ct_format(c, " " TYPES_ARRAY "[", number));
    if (!at)
        ct_fault(c, "NVRTC's code lacks the types of a definition");
    function_type found = {0};
    at += strcspn(at, "{;");
    for (size_t i = 0; (*at == '{' || *at == ',') && i < sizeof found; i++) {
        char *end;
        ((uint8_t *)&found)[i] = (uint8_t)strtol(at + 1, &end, 10);
        at = end;
    }
    return found;
}

static int code_of(ct_dtype type)
{
    return (int)type + 1;
}

static const char *spell(ct_compilation *c, int code)
{
    if (code & REFERENCE)
        return "a reference";
    int pointee = code % POINTER;
    const char *name = pointee == VOID      ? "void"
                       : pointee == UNKNOWN ? NULL
                                            : ct_cuda_type_name((ct_dtype)(pointee - 1));
    if (!name)
        return code & POINTER ? "a pointer to another type" : "another type";
    return ct_format(c, "'%s%s%s'", code & TO_CONST ? "const " : "", name,
                     code & POINTER ? " *" : "");
}

static void check_function(ct_compilation *c, const ct_extern *function, function_type found)
{
    const char *name = function->name;
    if (found.count != function->parameter_count) {
        ct_report(c, CT_ERROR, function->loc, "'%s' takes %d parameter%s here, but %d in CUDA C++",
                  name, function->parameter_count, function->parameter_count == 1 ? "" : "s",
                  found.count);
        return;
    }
    if (found.result != code_of(function->result))
        ct_report(c, CT_ERROR, function->loc, "'%s' must return %s in CUDA C++, not %s", name,
                  spell(c, code_of(function->result)), spell(c, found.result));
    for (int i = 0; i < found.count; i++)
        if ((found.parameters[i] & ~REFERENCE) != code_of(function->parameters[i]))
            ct_report(c, CT_ERROR, function->loc,
                      "parameter %d of '%s' must be %s in CUDA C++, not %s", i + 1, name,
                      spell(c, code_of(function->parameters[i])),
                      spell(c, found.parameters[i] & ~REFERENCE));
}

void ct_check_function_types(ct_compilation *c, const ct_kernel *kernel, const char *ptx)
{
    for (int n = 0; n < kernel->externs.count; n++)
        check_function(c, &kernel->externs.at[n], read_types(c, ptx, n));
}

static int code_of_parameter(ct_compilation *c, const ct_param *param)
{
    ct_dtype type = ct_dtype_bits(param->type) == 4 ? CT_U8 : param->type;
    (void)require_type(c, type, param->name, param->loc);
    if (param->mode == CT_SCALAR)
        return code_of(type);
    return code_of(type) + POINTER + (param->mode == CT_IN ? TO_CONST : 0);
}

static void refuse_parameter_count(ct_compilation *c, const ct_kernel *kernel, int found)
{
    ct_text wanted = {0};
    ct_append(c, &wanted, "%d parameter%s", kernel->params.count,
              kernel->params.count == 1 ? "" : "s");
    for (int e = 0; e < kernel->extent_names.count; e++)
        ct_append(c, &wanted, "%s%s", e ? ", " : ", or those and then ",
                  kernel->extent_names.at[e]);
    ct_report(c, CT_ERROR, kernel->loc, "in CUDA C++, '%s' must take its %s; it takes %d",
              kernel->name, wanted.data, found);
}

void ct_check_kernel_types(ct_compilation *c, const ct_kernel *kernel, const char *ptx,
                           ct_cuda_code *code)
{
    function_type found = read_types(c, ptx, 0);
    code->extent_count = found.count - kernel->params.count;
    if (code->extent_count != 0 && code->extent_count != kernel->extent_names.count) {
        refuse_parameter_count(c, kernel, found.count);
        return;
    }
    for (int p = 0; p < kernel->params.count; p++) {
        const ct_param *param = &kernel->params.at[p];
        int wanted = code_of_parameter(c, param);
        if (found.parameters[p] != wanted)
            ct_report(c, CT_ERROR, param->loc, "'%s' must be %s in CUDA C++, not %s", param->name,
                      spell(c, wanted), spell(c, found.parameters[p]));
    }
    for (int e = 0; e < code->extent_count; e++) {
        int type = found.parameters[kernel->params.count + e];
        if (type == code_of(CT_I32) || type == code_of(CT_U32))
            code->narrow_extents |= UINT64_C(1) << e;
        else if (type != code_of(CT_I64) && type != code_of(CT_U64))
            ct_report(c, CT_ERROR, kernel->loc,
                      "extent %s must be an integer of 32 or 64 bits in CUDA C++, not %s",
                      kernel->extent_names.at[e], spell(c, type));
    }
}
