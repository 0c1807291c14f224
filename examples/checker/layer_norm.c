/* cc -O2 -shared -fPIC layer_norm.c -o layer_norm.so -lm */
#include <math.h>
#include <stdint.h>

void layer_norm(const float *x, const float *gain, float *out, int64_t rows, int64_t width) {
    for (int64_t i = 0; i < rows; i++, x += width, out += width) {
        float mean = 0, squares = 0;
        for (int64_t j = 0; j < width; j++) mean += x[j];
        mean /= width;
        for (int64_t j = 0; j < width; j++) squares += (x[j] - mean) * (x[j] - mean);
        float scale = 1 / sqrtf(squares / width + 1e-5f);
        for (int64_t j = 0; j < width; j++) out[j] = (x[j] - mean) * scale * gain[j];
    }
}
