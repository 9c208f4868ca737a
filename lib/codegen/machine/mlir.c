/* Writes the live nodes as one llvm.func in a gpu.module. */
#include "codegen/machine/toolchain.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <mlir-c/Dialect/LLVM.h>
#include <string.h>

enum { MAX_ATTRIBUTES = 10, SHARED_SPACE = 3, GLOBAL_SPACE = 1 };

typedef struct {
    int count;
    MlirNamedAttribute at[MAX_ATTRIBUTES];
} attribute_list;

typedef struct {
    const char *text;
    attribute_list attributes;
} parsed_dictionary;

/* For an IF, `other` is its second arm; for a LOOP, its head. */
typedef struct {
    MlirBlock other, after;
} control_blocks;

typedef struct {
    ct_machine *m;
    MlirContext context;
    MlirLocation location;
    ct_debug_info *debug_info; /* or NULL */
    MlirValue *variables;      /* their addresses */
    MlirType types[CT_DTYPE_COUNT], pointer;
    CT_LIST(parsed_dictionary *) dictionaries;
    CT_LIST(const char *) declared;
    MlirBlock symbols, block;
    MlirRegion body;
    MlirValue *values;       /* by node */
    control_blocks **blocks; /* by node */
    MlirValue print_buffer;
    MlirValue *scratch;
    int scratch_size;
} writer;

static MlirStringRef ref(const char *text)
{
    return mlirStringRefCreateFromCString(text);
}

static void move_to(writer *w, ct_site site)
{
    if (w->debug_info)
        w->location = ct_location_of(w->debug_info, site);
}

static void add_attribute(writer *w, attribute_list *list, const char *name, MlirAttribute value)
{
    list->at[list->count++] =
        mlirNamedAttributeGet(mlirIdentifierGet(w->context, ref(name)), value);
}

static void add_string(writer *w, attribute_list *list, const char *name, const char *text)
{
    add_attribute(w, list, name, mlirStringAttrGet(w->context, ref(text)));
}

static attribute_list parse_dictionary(writer *w, const char *text)
{
    MlirAttribute dictionary = mlirAttributeParseGet(w->context, ref(text));
    if (mlirAttributeIsNull(dictionary))
        ct_fault(w->m->c, "MLIR cannot parse %s", text);
    attribute_list list = {.count = (int)mlirDictionaryAttrGetNumElements(dictionary)};
    for (int i = 0; i < list.count; i++)
        list.at[i] = mlirDictionaryAttrGetElement(dictionary, i);
    return list;
}

/* A kernel has only a few distinct dictionaries, so each is parsed once and found by search. */
static const attribute_list *dictionary(writer *w, const char *text)
{
    if (!text)
        return NULL;
    for (int i = 0; i < w->dictionaries.count; i++) {
        parsed_dictionary *known = w->dictionaries.at[i];
        if (known->text == text || strcmp(known->text, text) == 0)
            return &known->attributes;
    }
    parsed_dictionary *parsed = CT_NEW(w->m->c, parsed_dictionary);
    *parsed = (parsed_dictionary){text, parse_dictionary(w, text)};
    CT_PUSH(w->m->c, w->dictionaries, parsed);
    return &parsed->attributes;
}

static MlirOperationState describe(writer *w, const char *name, const attribute_list *attributes,
                                   int count, const MlirValue *operands)
{
    MlirOperationState state = mlirOperationStateGet(ref(name), w->location);
    if (attributes)
        mlirOperationStateAddAttributes(&state, attributes->count, attributes->at);
    if (count > 0)
        mlirOperationStateAddOperands(&state, count, operands);
    return state;
}

static MlirOperation append(writer *w, MlirBlock block, MlirOperationState *state)
{
    MlirOperation operation = mlirOperationCreate(state);
    if (mlirOperationIsNull(operation))
        ct_fault(w->m->c, "MLIR cannot create %s", state->name.data);
    mlirBlockAppendOwnedOperation(block, operation);
    return operation;
}

/* `type` is NULL if there is no result. */
static MlirValue emit(writer *w, const char *name, const attribute_list *attributes,
                      const MlirType *type, int count, const MlirValue *operands)
{
    MlirOperationState state = describe(w, name, attributes, count, operands);
    if (type)
        mlirOperationStateAddResults(&state, 1, type);
    MlirOperation operation = append(w, w->block, &state);
    return type ? mlirOperationGetResult(operation, 0) : (MlirValue){0};
}

/* Gives the operation, whose one region is empty. */
static MlirOperation add_symbol(writer *w, MlirBlock block, const char *kind, const char *name,
                                attribute_list attributes)
{
    add_string(w, &attributes, "sym_name", name);
    MlirOperationState state = describe(w, kind, &attributes, 0, NULL);
    if (!mlirRegionIsNull(w->body)) /* only the kernel is in the source */
        state.location = mlirLocationUnknownGet(w->context);
    MlirRegion region = mlirRegionCreate();
    mlirOperationStateAddOwnedRegions(&state, 1, &region);
    return append(w, block, &state);
}

static MlirOperation add_function(writer *w, const char *name, attribute_list attributes,
                                  MlirType result, int count, const MlirType *parameters)
{
    add_attribute(w, &attributes, "function_type",
                  mlirTypeAttrGet(mlirLLVMFunctionTypeGet(result, count, parameters, false)));
    return add_symbol(w, w->symbols, "llvm.func", name, attributes);
}

static MlirValue constant(writer *w, ct_dtype dtype, ct_bits bits)
{
    MlirType type = w->types[dtype];
    MlirAttribute value;
    if (mlirTypeIsAInteger(type)) {
        value = mlirIntegerAttrGet(type, (int64_t)bits);
    } else {
        double real = ct_bits_to_double(dtype, bits);
        if (real != real) { /* a trip through double may change a NaN's bits */
            MlirValue integer = constant(w, dtype == CT_F64 ? CT_U64 : CT_U32, bits);
            return emit(w, "llvm.bitcast", NULL, &type, 1, &integer);
        }
        value = mlirFloatAttrDoubleGet(w->context, type, real);
    }
    attribute_list attributes = {0};
    add_attribute(w, &attributes, "value", value);
    return emit(w, "llvm.mlir.constant", &attributes, &type, 0, NULL);
}

static MlirValue address_of(writer *w, const char *name, unsigned space)
{
    attribute_list attributes = {0};
    add_attribute(w, &attributes, "global_name", mlirFlatSymbolRefAttrGet(w->context, ref(name)));
    MlirType type = mlirLLVMPointerTypeGet(w->context, space);
    return emit(w, "llvm.mlir.addressof", &attributes, &type, 0, NULL);
}

static MlirValue write_table(writer *w, const ct_reg *node)
{
    const char *name = ct_format(w->m->c, "ct_table_%d", node->id);
    const char *attributes = ct_format(
        w->m->c,
        "{addr_space = 1 : i32, alignment = 128, constant, global_type = !llvm.array<%d x i8>, "
        "linkage = #llvm.linkage<internal>, value = \"%s\"}",
        (int)node->bits, node->text);
    add_symbol(w, w->symbols, "llvm.mlir.global", name, parse_dictionary(w, attributes));
    return address_of(w, name, GLOBAL_SPACE);
}

static MlirValue entry_value(writer *w, const ct_reg *node)
{
    const MlirType *type = &w->types[node->type];
    MlirValue source;
    switch (node->kind) {
    case CT_NODE_CONSTANT:
        return constant(w, node->type, node->bits);
    case CT_NODE_PARAMETER:
        source = mlirBlockGetArgument(w->block, (intptr_t)node->bits);
        if (!w->m->is_tensor_map.at[node->bits])
            return source;
        return emit(w, "llvm.ptrtoint", NULL, type, 1, &source);
    case CT_NODE_GPU_ID: {
        MlirType index = mlirIndexTypeGet(w->context);
        source = emit(w, node->text, dictionary(w, "{dimension = #gpu<dim x>}"), &index, 0, NULL);
        return emit(w, "builtin.unrealized_conversion_cast", NULL, type, 1, &source);
    }
    case CT_NODE_TABLE:
        source = write_table(w, node);
        return emit(w, "llvm.ptrtoint", NULL, type, 1, &source);
    default:
        add_symbol(w, w->symbols, "llvm.mlir.global", "ct_shared",
                   parse_dictionary(w, "{addr_space = 3 : i32, alignment = 1024, global_type = "
                                       "!llvm.array<0 x i8>, linkage = #llvm.linkage<external>}"));
        source = address_of(w, "ct_shared", SHARED_SPACE);
        return emit(w, "llvm.ptrtoint", NULL, type, 1, &source);
    }
}

/* Valid until the next call. */
static MlirValue *scratch_values(writer *w, int count)
{
    if (count > w->scratch_size) {
        w->scratch_size = 2 * count;
        w->scratch = CT_NEW_ARRAY(w->m->c, MlirValue, w->scratch_size);
    }
    return w->scratch;
}

static MlirValue *operand_values(writer *w, const ct_reg *node)
{
    MlirValue *values = scratch_values(w, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        values[i] = w->values[node->operands[i]->id];
    return values;
}

static bool is_sum(const ct_reg *node)
{
    return ct_reg_is_arith(node, CT_ADD) || ct_reg_is_arith(node, CT_SUB);
}

/* Fusing a product that has other uses would let two copies of one value differ. It gains some if
 * LLVM removes its user, as it may a selection. */
static bool may_fuse(const writer *w, const ct_reg *node)
{
    if (w->m->options.precise || w->m->options.batch_invariant || !ct_dtype_is_float(node->type))
        return false;
    return is_sum(node) || (ct_reg_is_arith(node, CT_MUL) && node->uses == 1 && is_sum(node->user));
}

static MlirType result_type(writer *w, const ct_reg *node)
{
    if (node->result_count < 2)
        return w->types[node->type];
    MlirType *fields = CT_NEW_ARRAY(w->m->c, MlirType, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        fields[i] = w->types[node->type];
    return mlirLLVMStructTypeLiteralGet(w->context, node->result_count, fields, false);
}

static MlirValue cast_to(writer *w, MlirType type, MlirValue value)
{
    MlirType from = mlirValueGetType(value);
    if (mlirTypeEqual(from, type))
        return value;
    const char *name = mlirTypeIsALLVMPointerType(type)   ? "llvm.inttoptr"
                       : mlirTypeIsALLVMPointerType(from) ? "llvm.ptrtoint"
                                                          : "llvm.bitcast";
    return emit(w, name, NULL, &type, 1, &value);
}

/* The offset is added beside each use, where LLVM folds it into the instruction. */
static MlirValue pointer_to(writer *w, MlirType type, ct_reg *address)
{
    int32_t offset = ct_take_offset(&address);
    MlirValue base = cast_to(w, type, w->values[address->id]);
    if (offset == 0)
        return base;
    /* The lowest index stands for an operand. */
    const char *in_bytes = "{elem_type = i8, rawConstantIndices = array<i32: -2147483648>}";
    return emit(w, "llvm.getelementptr", dictionary(w, in_bytes), &type, 2,
                (MlirValue[]){base, constant(w, CT_I32, (ct_bits)offset)});
}

static MlirType signature_of(writer *w, const ct_reg *node)
{
    const char *text = ct_format(w->m->c, "{type = %s}", node->signature);
    return mlirTypeAttrGetValue(dictionary(w, text)->at[0].attribute);
}

static MlirValue write_with_casts(writer *w, const ct_reg *node)
{
    MlirType signature = signature_of(w, node);
    MlirValue *operands = operand_values(w, node);
    for (int i = 0; i < mlirFunctionTypeGetNumInputs(signature); i++) {
        MlirType type = mlirFunctionTypeGetInput(signature, i);
        operands[i] = mlirTypeIsALLVMPointerType(type) ? pointer_to(w, type, node->operands[i])
                                                       : cast_to(w, type, operands[i]);
    }
    bool names_result = mlirFunctionTypeGetNumResults(signature) > 0;
    MlirType wanted = result_type(w, node);
    MlirType given = names_result ? mlirFunctionTypeGetResult(signature, 0) : wanted;
    MlirValue result =
        emit(w, node->text, dictionary(w, node->attributes),
             names_result || node->result_count ? &given : NULL, node->operand_count, operands);
    return node->result_count ? cast_to(w, wanted, result) : result;
}

static MlirValue write_operation(writer *w, const ct_reg *node)
{
    if (node->signature)
        return write_with_casts(w, node);
    const char *attributes =
        may_fuse(w, node) ? "{fastmathFlags = #llvm.fastmath<contract>}" : node->attributes;
    MlirType type = result_type(w, node);
    return emit(w, node->text, dictionary(w, attributes), node->result_count ? &type : NULL,
                node->operand_count, operand_values(w, node));
}

static char constraint_of(writer *w, ct_dtype type)
{
    if (type == CT_BOOL)
        return 'b';
    bool is_integer = mlirTypeIsAInteger(w->types[type]);
    int width = ct_dtype_bits(type);
    if (width < 16)
        ct_fault(w->m->c, "PTX has no register for %s", ct_dtype_name(type));
    return width == 16 ? 'h' : width == 32 ? (is_integer ? 'r' : 'f') : (is_integer ? 'l' : 'd');
}

/* With several statements, a result may be written before the last operand is read. */
static const char *constraints_of(writer *w, const ct_reg *node)
{
    const char *first_end = strchr(node->text, ';');
    bool writes_early = first_end && first_end[1] && node->bits == 0;
    ct_text text = {0};
    for (int i = 0; i < node->result_count; i++)
        ct_append(w->m->c, &text, ",=%s%c", writes_early ? "&" : "", constraint_of(w, node->type));
    for (int i = 0; i < node->operand_count; i++) {
        if ((ct_bits)i < node->bits)
            ct_append(w->m->c, &text, ",%d", i);
        else
            ct_append(w->m->c, &text, ",%c", constraint_of(w, node->operands[i]->type));
    }
    /* Or LLVM may move the accesses that it knows of across this one. */
    if (node->effect != CT_NODE_PURE && *node->text)
        ct_append(w->m->c, &text, ",~{memory}");
    return text.data ? text.data + 1 : "";
}

static MlirValue write_ptx(writer *w, const ct_reg *node)
{
    attribute_list attributes = {0};
    add_string(w, &attributes, "asm_string", node->text);
    add_string(w, &attributes, "constraints", constraints_of(w, node));
    if (node->effect != CT_NODE_PURE)
        add_attribute(w, &attributes, "has_side_effects", mlirUnitAttrGet(w->context));
    MlirType type = result_type(w, node);
    return emit(w, "llvm.inline_asm", &attributes, node->result_count ? &type : NULL,
                node->operand_count, operand_values(w, node));
}

static MlirValue write_result(writer *w, const ct_reg *node)
{
    attribute_list attributes = {0};
    int64_t position = (int64_t)node->bits;
    add_attribute(w, &attributes, "position", mlirDenseI64ArrayGet(w->context, 1, &position));
    return emit(w, "llvm.extractvalue", &attributes, &w->types[node->type], 1,
                operand_values(w, node));
}

/* Every operand has one type, and there are at most two. */
static MlirValue call(writer *w, const char *name, MlirType result, int count,
                      const MlirValue *operands)
{
    int known = 0;
    while (known < w->declared.count && strcmp(w->declared.at[known], name) != 0)
        known++;
    if (known == w->declared.count) {
        MlirType type = mlirValueGetType(operands[0]);
        CT_PUSH(w->m->c, w->declared, name);
        add_function(w, name, (attribute_list){0}, result, count, (MlirType[]){type, type});
    }
    const char *text = ct_format(
        w->m->c,
        "{callee = @%s, op_bundle_sizes = array<i32>, operandSegmentSizes = array<i32: %d, 0>}",
        name, count);
    return emit(w, "llvm.call", dictionary(w, text), &result, count, operands);
}

static void write_print(writer *w, const ct_reg *node)
{
    ct_compilation *c = w->m->c;
    const char *name = ct_format(c, "ct_format_%d", node->id);
    size_t size = strlen(node->text) + 1;
    attribute_list attributes = parse_dictionary(
        w, ct_format(c,
                     "{addr_space = 1 : i32, constant, global_type = !llvm.array<%zu x i8>, "
                     "linkage = #llvm.linkage<internal>}",
                     size));
    add_attribute(w, &attributes, "value",
                  mlirStringAttrGet(w->context, mlirStringRefCreate(node->text, size)));
    add_symbol(w, w->symbols, "llvm.mlir.global", name, attributes);

    for (int i = 0; i < node->operand_count; i++) {
        const char *text =
            ct_format(c, "{elem_type = i64, rawConstantIndices = array<i32: %d>}", i);
        MlirValue slot =
            emit(w, "llvm.getelementptr", dictionary(w, text), &w->pointer, 1, &w->print_buffer);
        emit(w, "llvm.store", NULL, NULL, 2, (MlirValue[]){w->values[node->operands[i]->id], slot});
    }
    MlirValue global = address_of(w, name, GLOBAL_SPACE);
    MlirValue format = emit(w, "llvm.addrspacecast", NULL, &w->pointer, 1, &global);
    call(w, "vprintf", w->types[CT_I32], 2, (MlirValue[]){format, w->print_buffer});
}

static void allocate_print_buffer(writer *w)
{
    int slots = 0;
    for (int i = 0; i < w->m->program.count; i++) {
        const ct_reg *node = w->m->program.at[i];
        if (node->kind == CT_NODE_PRINT && node->operand_count >= slots)
            slots = node->operand_count + 1;
    }
    if (slots == 0)
        return;
    MlirValue size = constant(w, CT_I32, (ct_bits)slots);
    w->print_buffer = emit(w, "llvm.alloca", dictionary(w, "{alignment = 8, elem_type = i64}"),
                           &w->pointer, 1, &size);
}

/* Variables live in local memory, where they can be read throughout their scope. */
static void allocate_variables(writer *w)
{
    w->variables = CT_NEW_ARRAY(w->m->c, MlirValue, w->m->variables.count);
    for (int i = 0; i < w->m->variables.count; i++) {
        MlirValue one = constant(w, CT_I32, 1);
        w->variables[i] = emit(w, "llvm.alloca", dictionary(w, "{alignment = 8, elem_type = i64}"),
                               &w->pointer, 1, &one);
        attribute_list attributes = {0};
        add_attribute(w, &attributes, "varInfo", ct_describe_variable(w->debug_info, i));
        move_to(w, (ct_site){.scope = i});
        emit(w, "llvm.intr.dbg.declare", &attributes, NULL, 1, &w->variables[i]);
        move_to(w, (ct_site){.scope = -1});
    }
}

/* The block goes straight after the current one. Its arguments are the live merges of `control`. */
static MlirBlock add_block(writer *w, const ct_reg *control)
{
    MlirBlock block = mlirBlockCreate(0, NULL, NULL);
    mlirRegionInsertOwnedBlockAfter(w->body, w->block, block);
    for (int i = 0; control && i < control->merges.count; i++) {
        const ct_reg *merge = control->merges.at[i];
        if (merge->live)
            w->values[merge->id] = mlirBlockAddArgument(block, w->types[merge->type], w->location);
    }
    return block;
}

/* Passes operand `side` of each of the control's live merges. */
static void jump(writer *w, MlirBlock target, const ct_reg *control, int side,
                 const char *attributes)
{
    MlirValue *arguments = scratch_values(w, control->merges.count);
    int count = 0;
    for (int i = 0; i < control->merges.count; i++)
        if (control->merges.at[i]->live)
            arguments[count++] = w->values[control->merges.at[i]->operands[side]->id];
    MlirOperationState state = describe(w, "llvm.br", dictionary(w, attributes), count, arguments);
    mlirOperationStateAddSuccessors(&state, 1, &target);
    append(w, w->block, &state);
}

/* Carries on in a new block if the control's condition is true. */
static void branch(writer *w, const ct_reg *control, MlirBlock otherwise)
{
    MlirBlock targets[] = {add_block(w, NULL), otherwise};
    const attribute_list *sizes = dictionary(w, "{operandSegmentSizes = array<i32: 1, 0, 0>}");
    MlirOperationState state = describe(w, "llvm.cond_br", sizes, 1, operand_values(w, control));
    mlirOperationStateAddSuccessors(&state, 2, targets);
    append(w, w->block, &state);
    w->block = targets[0];
}

static void begin_control(writer *w, const ct_reg *node)
{
    control_blocks *blocks = w->blocks[node->id] = CT_NEW(w->m->c, control_blocks);
    bool is_loop = node->kind == CT_NODE_LOOP;
    blocks->after = add_block(w, is_loop ? NULL : node);
    blocks->other = add_block(w, is_loop ? node : NULL);
    if (is_loop) {
        jump(w, blocks->other, node, 0, NULL);
        w->block = blocks->other;
    } else {
        branch(w, node, blocks->other);
    }
}

static void write_marker(writer *w, const ct_reg *node)
{
    const ct_reg *control = node->parent;
    const control_blocks *blocks = w->blocks[control->id];
    switch (node->kind) {
    case CT_NODE_ELSE:
        jump(w, blocks->after, control, 0, NULL);
        w->block = blocks->other;
        break;
    case CT_NODE_END_IF:
        jump(w, blocks->after, control, 1, NULL);
        w->block = blocks->after;
        break;
    case CT_NODE_WHILE:
        branch(w, control, blocks->after);
        break;
    default:
        jump(w, blocks->other, control, 1,
             control->bits
                 ? NULL
                 : "{loop_annotation = #llvm.loop_annotation<unroll = <disable = true>>}");
        w->block = blocks->after;
    }
}

static void write_node(writer *w, const ct_reg *node)
{
    MlirValue *value = &w->values[node->id];
    MlirType type = w->types[node->type];
    switch (node->kind) {
    case CT_NODE_RETYPE:
        *value = cast_to(w, type, w->values[node->operands[0]->id]);
        break;
    case CT_NODE_OPERATION:
        *value = write_operation(w, node);
        break;
    case CT_NODE_PTX:
        *value = write_ptx(w, node);
        break;
    case CT_NODE_LIBDEVICE:
        *value = call(w, node->text, type, node->operand_count, operand_values(w, node));
        break;
    case CT_NODE_PRINT:
        write_print(w, node);
        break;
    case CT_NODE_WATCH:
        emit(w, "llvm.store", dictionary(w, "{volatile_}"), NULL, 2,
             (MlirValue[]){w->values[node->operands[0]->id], w->variables[node->bits]});
        break;
    case CT_NODE_RESULT:
        *value = write_result(w, node);
        break;
    case CT_NODE_IF:
    case CT_NODE_LOOP:
        begin_control(w, node);
        break;
    default: /* a merge is a block's argument */
        break;
    }
}

/* The lowering runs while the thread and block numbers are all that the kernel holds: it would be
 * slow over the rest, and it refuses some of LLVM's own float operations. */
static void write_gpu_ids(writer *w, MlirOperation gpu_module)
{
    const ct_reg *nodes[3];
    MlirValue values[3];
    int count = 0;
    for (int i = 0; i < w->m->entry_values.count; i++) {
        const ct_reg *node = w->m->entry_values.at[i];
        if (node->live && node->kind == CT_NODE_GPU_ID) {
            nodes[count] = node;
            values[count++] = w->values[node->id] = entry_value(w, node);
        }
    }
    if (w->m->options.stage == CT_STAGE_MLIR)
        return;

    MlirOperationState state = describe(
        w, "llvm.inline_asm",
        dictionary(w, "{asm_string = \"\", constraints = \"\", has_side_effects}"), count, values);
    MlirOperation placeholder = append(w, w->block, &state);
    emit(w, "llvm.return", NULL, NULL, 0, NULL);
    MlirPassManager passes = mlirPassManagerCreateOnOperation(w->context, ref("gpu.module"));
    mlirPassManagerEnableVerifier(passes, false);
    ct_mlir_add_gpu_lowering(passes);
    bool lowered = mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(passes, gpu_module));
    mlirPassManagerDestroy(passes);
    if (!lowered)
        ct_fault(w->m->c, "MLIR cannot lower the thread and block numbers");
    for (int i = 0; i < count; i++)
        w->values[nodes[i]->id] = mlirOperationGetOperand(placeholder, i);
    mlirOperationDestroy(mlirBlockGetTerminator(w->block));
    mlirOperationDestroy(placeholder);
}

static void begin_kernel(writer *w, const ct_machine_entry *entry)
{
    ct_compilation *c = w->m->c;
    int count = w->m->is_tensor_map.count;
    MlirType *types = CT_NEW_ARRAY(c, MlirType, count);
    ct_text text = {0};
    ct_append(c, &text, "{gpu.kernel, nvvm.kernel, nvvm.reqntid = array<i32: %d, 1, 1>, ",
              entry->threads);
    if (entry->min_blocks > 0)
        ct_append(c, &text, "nvvm.minctasm = %d : i32, ", entry->min_blocks);
    if (entry->cluster > 1)
        ct_append(c, &text, "nvvm.cluster_dim = array<i32: %d, 1, 1>, ", entry->cluster);
    ct_append(c, &text, "arg_attrs = [");
    for (int i = 0; i < count; i++) {
        bool is_map = w->m->is_tensor_map.at[i];
        types[i] = is_map ? w->pointer : w->types[CT_U64];
        ct_append(c, &text, "%s{%s}", i ? ", " : "",
                  is_map ? "llvm.align = 64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant"
                         : "");
    }
    ct_append(c, &text, "]}");

    MlirOperation kernel =
        add_function(w, ct_machine_entry_name(c, entry->name), parse_dictionary(w, text.data),
                     mlirLLVMVoidTypeGet(w->context), count, types);
    w->body = mlirOperationGetRegion(kernel, 0);
    w->block = mlirBlockCreate(0, NULL, NULL);
    mlirRegionAppendOwnedBlock(w->body, w->block);
    for (int i = 0; i < count; i++)
        mlirBlockAddArgument(w->block, types[i], w->location);
}

/* Floats narrower than 32 bits are only ever moved and converted, so they are held as integers. */
static MlirType register_type(MlirContext context, ct_dtype type)
{
    if (type == CT_F64)
        return mlirF64TypeGet(context);
    if (type == CT_F32 || type == CT_TF32)
        return mlirF32TypeGet(context);
    return mlirIntegerTypeGet(context, type == CT_BOOL ? 1 : (unsigned)ct_dtype_bits(type));
}

MlirOperation ct_build_mlir(ct_machine *m, const ct_machine_entry *entry, MlirModule module)
{
    MlirContext context = mlirModuleGetContext(module);
    writer w = {
        .m = m,
        .context = context,
        .location = mlirLocationUnknownGet(context),
        .pointer = mlirLLVMPointerTypeGet(context, 0),
        .values = CT_NEW_ARRAY(m->c, MlirValue, m->node_count),
        .blocks = CT_NEW_ARRAY(m->c, control_blocks *, m->node_count),
    };
    for (int type = 0; type < CT_DTYPE_COUNT; type++)
        w.types[type] = register_type(context, (ct_dtype)type);
    MlirOperation gpu_module =
        add_symbol(&w, mlirModuleGetBody(module), "gpu.module", "kernels", (attribute_list){0});
    w.symbols = mlirBlockCreate(0, NULL, NULL);
    mlirRegionAppendOwnedBlock(mlirOperationGetRegion(gpu_module, 0), w.symbols);

    w.debug_info = ct_describe_source(m, context, entry);
    move_to(&w, (ct_site){.scope = -1});
    begin_kernel(&w, entry);
    write_gpu_ids(&w, gpu_module);
    for (int i = 0; i < m->entry_values.count; i++) {
        const ct_reg *node = m->entry_values.at[i];
        if (node->live && node->kind != CT_NODE_GPU_ID)
            w.values[node->id] = entry_value(&w, node);
    }
    allocate_print_buffer(&w);
    allocate_variables(&w);
    for (int i = 0; i < m->program.count; i++) {
        const ct_reg *node = m->program.at[i];
        if (!node->live && (node->kind < CT_NODE_ELSE || !node->parent->live))
            continue;
        move_to(&w, node->site);
        (node->live ? write_node : write_marker)(&w, node);
    }
    emit(&w, "llvm.return", NULL, NULL, 0, NULL);
    return gpu_module;
}
