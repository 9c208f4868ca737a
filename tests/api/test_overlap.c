/* The launch's overlap decision, against brute force. Views point into memory that is never used,
 * since cutile_prepare makes every check but runs nothing. */
#include "harness.h"

#include <stdlib.h>

enum { RANK = 3, ARENA_BYTES = 1 << 14 };

static _Alignas(8) char arena[ARENA_BYTES];

static cutile_kernel *two_tensor_kernel(void)
{
    return compile_kernel(
        "kernel k<type T, type U>(out T y[A, B, C], U x[D, E, F]) { y[0, 0, 0] = 1; }", "");
}

static bool is_accepted(cutile_kernel *kernel, const cutile_tensor *y, const cutile_tensor *x)
{
    cutile_status status = cutile_prepare(kernel, ARGS(arg(y), arg(x)), NULL, NULL);
    assert_true(status == CUTILE_OK || status == CUTILE_LAUNCH_REFUSED);
    return status == CUTILE_OK;
}

static int trial_count(void)
{
    const char *asked = getenv("CUTILE_TEST_TRIALS");
    return asked ? (int)strtol(asked, NULL, 10) : 40000;
}

/* Marks the view's bytes, and says whether any was marked before. */
static bool mark_bytes(const cutile_tensor *view, bool *marks)
{
    int64_t size = cutile_dtype_bits(view->type) / 8;
    bool repeated = false;
    for (size_t n = 0; n < element_count(view); n++) {
        int64_t at = (char *)view->data - arena, rest = (int64_t)n;
        for (int d = 0; d < RANK; rest /= view->shape[d++])
            at += rest % view->shape[d] * view->strides[d] * size;
        assert_in_range(at, 0, ARENA_BYTES - size);
        for (int64_t byte = at; byte < at + size; byte++) {
            repeated |= marks[byte];
            marks[byte] = true;
        }
    }
    return repeated;
}

static bool overlaps_itself(const cutile_tensor *view)
{
    return mark_bytes(view, (bool[ARENA_BYTES]){false});
}

/* For a `y` that does not overlap itself. */
static bool share_a_byte(const cutile_tensor *y, const cutile_tensor *x)
{
    bool marks[ARENA_BYTES] = {false};
    mark_bytes(x, marks);
    return mark_bytes(y, marks);
}

static bool is_same_view(const cutile_tensor *a, const cutile_tensor *b)
{
    bool same = a->data == b->data && a->type == b->type;
    for (int d = 0; d < RANK; d++)
        same &= a->shape[d] == b->shape[d] && (a->shape[d] == 1 || a->strides[d] == b->strides[d]);
    return same;
}

static cutile_tensor random_view(uint64_t *seed)
{
    static const cutile_dtype types[] = {CUTILE_U8, CUTILE_I16, CUTILE_F32, CUTILE_F64};
    int64_t kind = random_below(seed, 4);
    cutile_tensor view = {.device = device, .type = types[kind], .rank = RANK};
    view.data = arena + ARENA_BYTES / 2 + (random_below(seed, 40) << kind);
    for (int d = 0; d < RANK; d++) {
        view.shape[d] = 1 + random_below(seed, 4);
        view.strides[d] = random_below(seed, 61) - 30;
    }
    return view;
}

static void arbitrary_views_are_never_wrongly_accepted(void **state)
{
    cutile_kernel *kernel = two_tensor_kernel();
    cutile_tensor far = cutile_tensor_view(device, arena, CUTILE_U8, RANK, (int64_t[]){1, 1, 1});
    uint64_t seed = 1;
    int accepted = 0, refused = 0;
    for (int trial = trial_count(); trial > 0; trial--) {
        cutile_tensor y = random_view(&seed), x = random_view(&seed);
        if (!is_accepted(kernel, &y, &far))
            continue;
        assert_false(overlaps_itself(&y));
        bool safe = is_same_view(&y, &x) || !share_a_byte(&y, &x);
        assert_int_equal(is_accepted(kernel, &y, &x), safe);
        ++*(safe ? &accepted : &refused);
    }
    assert_true(accepted > trial_count() / 20 && refused > trial_count() / 20);
}

/* As NumPy's base[a:b:s, …].transpose(…) would be. */
static cutile_tensor random_slice(const cutile_tensor *base, uint64_t *seed)
{
    cutile_tensor view = *base;
    int64_t turn = random_below(seed, RANK);
    for (int d = 0; d < RANK; d++) {
        int64_t start = random_below(seed, base->shape[d]), step = 1 + random_below(seed, 4);
        bool backwards = random_below(seed, 4) == 0;
        int64_t room = backwards ? start : base->shape[d] - 1 - start;
        view.data = (float *)view.data + start * base->strides[d];
        view.shape[(d + turn) % RANK] = 1 + room / step;
        view.strides[(d + turn) % RANK] = base->strides[d] * (backwards ? -step : step);
    }
    return view;
}

static void slices_are_accepted_exactly_when_disjoint(void **state)
{
    cutile_kernel *kernel = two_tensor_kernel();
    uint64_t seed = 2;
    for (int trial = trial_count(); trial > 0; trial--) {
        int64_t shape[RANK];
        for (int d = 0; d < RANK; d++)
            shape[d] = 1 + random_below(&seed, 15);
        cutile_tensor base = cutile_tensor_view(device, arena, CUTILE_F32, RANK, shape);
        cutile_tensor y = random_slice(&base, &seed), x = random_slice(&base, &seed);
        assert_int_equal(is_accepted(kernel, &y, &x),
                         is_same_view(&y, &x) || !share_a_byte(&y, &x));
    }
}

static void large_slices_are_decided_without_listing_them(void **state)
{
    cutile_kernel *kernel = two_tensor_kernel();
    const int64_t row = 60001, plane = row * 50021;
    cutile_tensor base = cutile_tensor_view(device, arena, CUTILE_F32, 1, (int64_t[]){1});
    cutile_tensor *y = view_of(&base, 0, SHAPE(9000, 9000, 9000), SHAPE(2 * plane, 3 * row, 4));
    for (int64_t offset = 0; offset < 4; offset++) {
        cutile_tensor *x =
            view_of(&base, offset, SHAPE(9000, 9000, 9000), SHAPE(3 * plane, 5 * row, 6));
        assert_int_equal(is_accepted(kernel, y, x), offset % 2 == 1);
    }
}

static void one_address_with_two_types_is_not_the_same_view(void **state)
{
    cutile_tensor y = cutile_tensor_view(device, arena, CUTILE_F32, RANK, (int64_t[]){2, 2, 2});
    cutile_tensor x = y;
    assert_true(is_accepted(two_tensor_kernel(), &y, &x));
    x.type = CUTILE_I32;
    assert_false(is_accepted(two_tensor_kernel(), &y, &x));
}

static void a_packed_tensor_covers_half_the_bytes(void **state)
{
    cutile_kernel *kernel = two_tensor_kernel();
    cutile_tensor y = cutile_tensor_view(device, arena + 4, CUTILE_U8, RANK, (int64_t[]){1, 1, 4});
    cutile_tensor x = cutile_tensor_view(device, arena, CUTILE_U4, RANK, (int64_t[]){1, 1, 8});
    assert_true(is_accepted(kernel, &y, &x));
    x.shape[2] = 9;
    assert_false(is_accepted(kernel, &y, &x));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(arbitrary_views_are_never_wrongly_accepted),
        TEST(slices_are_accepted_exactly_when_disjoint),
        TEST(large_slices_are_decided_without_listing_them),
        TEST(one_address_with_two_types_is_not_the_same_view),
        TEST(a_packed_tensor_covers_half_the_bytes),
    };
    return RUN_TESTS(tests);
}
