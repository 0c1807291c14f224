/* A small cblas_sgemm.
 *
 *     cc -O2 -ffp-contract=off -shared -fPIC sgemm.c -o sgemm.so
 *     cellfold check ./sgemm.so:cblas_sgemm --level bitwise
 */
enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111 };

static long at(int by_rows, int leading, long row, long column) {
    return by_rows ? row * leading + column : column * leading + row;
}

void cblas_sgemm(int order, int trans_a, int trans_b, int m, int n, int k, float alpha,
                 const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc) {
    int c_by_rows = order == ROW_MAJOR;
    int a_by_rows = c_by_rows == (trans_a == NO_TRANSPOSE);
    int b_by_rows = c_by_rows == (trans_b == NO_TRANSPOSE);
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            float sum = 0, *cell = c + at(c_by_rows, ldc, i, j);
            for (int p = 0; p < k; p++)
                sum += a[at(a_by_rows, lda, i, p)] * b[at(b_by_rows, ldb, p, j)];
            *cell = beta == 0 ? alpha * sum : alpha * sum + beta * *cell;
        }
}
