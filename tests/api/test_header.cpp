// The header as C++, without CUDA's.
#include <cutile/cutile.h>

int main()
{
    const int64_t shape[] = {1024, 512};
    const cutile_tensor tensor = cutile_tensor_view(nullptr, nullptr, CUTILE_F32, 2, shape);
    const cutile_arg arg = cutile_partition(&tensor, 128, size_t{64});
    const bool right = arg.width_count == 2 && arg.widths[1] == 64 && tensor.strides[0] == 512;
    return right ? 0 : 1;
}
