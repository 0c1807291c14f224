/* Answers a folder of cellfold vectors with a float32 matrix product. See docs/vectors.md.
 *
 *     cc -O2 -ffp-contract=off driver.c -o driver
 *     cellfold check exec:./driver --ranks 2 --level bitwise
 *
 * The manifest has one case to a line, so sscanf can stand in for a JSON reader. This assumes a
 * little-endian machine.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    float *buffer;
    long rows, columns, row_stride, column_stride, offset;
} Matrix;

static float cell(const Matrix *x, long row, long column) {
    return x->buffer[x->offset + row * x->row_stride + column * x->column_stride];
}

/* The kernel under test. */
static void matmul(const Matrix *a, const Matrix *b, float *out) {
    for (long i = 0; i < a->rows; i++)
        for (long j = 0; j < b->columns; j++) {
            float sum = 0;
            for (long k = 0; k < a->columns; k++) sum += cell(a, i, k) * cell(b, k, j);
            out[i * b->columns + j] = sum;
        }
}

static FILE *open_in(const char *folder, const char *name, const char *ending, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s%s", folder, name, ending);
    FILE *file = fopen(path, mode);
    if (!file) perror(path), exit(1);
    return file;
}

/* Reads the next input after `text`. Returns where it ends, or NULL if it is no float32 matrix. */
static const char *read_matrix(const char *folder, const char *text, Matrix *x) {
    char name[64];
    text = text ? strstr(text, "{\"file\"") : NULL;
    if (!text || sscanf(text,
                        "{\"file\": \"%63[^\"]\", \"dtype\": \"float32\", \"shape\": [%ld, %ld], "
                        "\"strides\": [%ld, %ld], \"offset\": %ld",
                        name, &x->rows, &x->columns, &x->row_stride, &x->column_stride,
                        &x->offset) != 6)
        return NULL;
    FILE *file = open_in(folder, name, "", "rb");
    fseek(file, 0, SEEK_END);
    size_t size = (size_t)ftell(file);
    rewind(file);
    if (!(x->buffer = malloc(size)) || fread(x->buffer, 1, size, file) != size) exit(1);
    fclose(file);
    return text + 1;
}

static void answer(const char *folder, const char *id, const char *operation, const char *line) {
    Matrix a = {0}, b = {0};
    char reply[256] = "{\"status\": \"refused\"}";
    if (strcmp(operation, "matmul") || !read_matrix(folder, read_matrix(folder, line, &a), &b)) {
        strcpy(reply, "{\"status\": \"unsupported\", \"message\": \"only float32 matrices\"}");
    } else if (a.columns == b.rows) {
        size_t cells = (size_t)(a.rows * b.columns);
        float *out = malloc((cells + 1) * sizeof *out);
        matmul(&a, &b, out);
        FILE *file = open_in(folder, id, ".out.bin", "wb");
        fwrite(out, sizeof *out, cells, file);
        fclose(file);
        free(out);
        snprintf(reply, sizeof reply,
                 "{\"status\": \"ok\", \"outputs\": [{\"file\": \"%s.out.bin\", "
                 "\"dtype\": \"float32\", \"shape\": [%ld, %ld]}]}",
                 id, a.rows, b.columns);
    }
    FILE *file = open_in(folder, id, ".reply.json", "w");
    fputs(reply, file);
    fclose(file);
    free(a.buffer);
    free(b.buffer);
}

int main(int count, char **arguments) {
    if (count != 2) return fputs("usage: driver FOLDER\n", stderr), 2;
    FILE *manifest = open_in(arguments[1], "manifest.json", "", "r");
    char line[4096], id[32], operation[32];
    while (fgets(line, sizeof line, manifest))
        if (sscanf(line, "{\"id\": \"%31[^\"]\", \"operation\": \"%31[^\"]\"", id, operation) == 2)
            answer(arguments[1], id, operation, line);
    return fclose(manifest);
}
