"""Calls that are pinned on every dtype, whether they take it or refuse it.

Groups with `ONCE` in their name run on float32 alone, and those with `UNTRACED` only eagerly.
Each line is a case. `{x; y}` in it stands for one case with x and one with y.
"""

ELEMENTWISE = """
cf.{add; subtract; multiply; divide; maximum; minimum}(p, q)
cf.{equal; not_equal; less; less_equal; greater; greater_equal}(p, q)
cf.{bitwise_and; bitwise_or; bitwise_xor}(p, q)
cf.{negative; abs; sqrt; invert}(p)
cf.{multiply; divide}(noise, q)
cf.sqrt(noise)
cf.fma({p, q, noise; a, row, col; a, 3, 1})
cf.where({mask, p, q; flags, col, 1; p, p, q; True, a, b; flags, point, norows})
cf.subtract({col, row; point, a; point, point; norows, row; cube, col; A, b; a, POINT[()]})
cf.subtract({a, 3; 3, a; a, 0.1; a, 2.0; a, True; a, -0.0; a, nan; a, 1e39; a, 2**31; a, 2**63})
cf.maximum(p, {-0.0; -nan; 1e-45})
cf.astype({p; noise}, {"float32"; "float64"; "float16"; "bfloat16"; "int32"; "int64"; "bool"})
cf.astype({point; norows}, np.float32)
(p {+; -; *; /; <; ==; &} q)
(1 {-; /; <; ^} a)
(A {-; >=; |} b)
{-p; +p; abs(p); ~p}
p ** {2; 1; 0.5; -1; 3}
"""

FUNCTIONS = """
cf.{exp; tanh; erf; sigmoid; silu; gelu}({p; far})
cf.gelu({p; far}, approximate="tanh")
cf.exp({point; norows})
cf.softmax({wide; far; p; q; norows; nocols; point})
cf.softmax(cube, {0; (0, 2); None})
cf.mean({wide; wide, 0; p, 1; nocols, 1; norows, 1; point; cube, (2, 0), keepdims=True})
cf.layer_norm({wide; p; a, row; a, None, row; cube, row, ROW, eps=0.25; norows; nocols})
cf.{sum; mean}({wide; far, 0; p, 1; nocols, 1; cube, (2, 0), keepdims=True}, accumulator="float64")
cf.{layer_norm; rms_norm}({wide; far}, accumulator="float64")
cf.var({wide; wide, 0; p, 1; nocols, 1; point; cube, (2, 0), keepdims=True}{; , correction=1})
cf.var({far; far, 0; a, 1, correction=7.5}, accumulator="float64")
cf.rms_norm({wide; p; a, row; cube, ROW, eps=0.25; norows; nocols})
cf.group_norm({wide, 7; p, 2; cube, 2, bias; cube, 4, None, bias; norows, 3; nocols, 1})
cf.group_norm(image, 1, row[:3], ROW[3:], eps=0.25, accumulator="float64")
cf.attention({a, b, c; p, q, p; wide, wide, wide; a, norows, norows}{; , causal=True})
cf.attention(cube, {cube, cube; a[None], am[None]}, {None; flags[:4]; col}, scale=-0.3, fused=True)
"""

ELEMENTS = """
cf.apply({p; point; norows}, lambda x: x * x + 1)
cf.apply(p, lambda x: {x; 1; 0.5; True; x > 0; x.view("int32"); x * np.float32(2); cf.tanh(x)})
cf.apply(p, lambda x: (x.astype("uint32") >> 3).astype("int64"))
cf.apply(p, lambda x: {np.clip(x, -1, 2); np.where(x > 0, x, 1); cf.fma(x, x, 1)})
cf.apply(p, np.{floor; ceil; trunc; rint; sign; signbit; square; reciprocal; positive; fabs})
cf.apply(p, np.{isnan; isinf; isfinite; logical_not})
cf.combine(p, q, np.{fmod; floor_divide; remainder; copysign; left_shift; right_shift})
cf.combine(p, q, np.{logical_and; logical_or; logical_xor})
cf.combine({col, row; a, 2}, lambda x, y: x * y - x)
cf.apply_indexed({cube; point; norows}, lambda i, x: x + i)
cf.apply_indexed(wide, lambda i, x: {cf.where(i % 3 == 0, x, 0); i; i / 7; x > i})
bands.{map(a, abs); map_indexed(a, lambda i, x: x + i); combine(a, b, cf.maximum)}
cf.apply({a; point; norows}, lambda x: int(x) // 2, opaque=True)
cf.apply(a, lambda x: {x; bool(x > 0); 0.1}, opaque=True)
cf.combine(col, row, lambda x, y: x if x > y else y, opaque=True)
cf.apply_indexed(a, lambda i, x: x if i % 2 else 1, opaque=True)
"""

FOLDS = """
cf.{sum; max; min}({wide; wide, 0; wide, -1; p, 1; p, 0; nocols, 1})
cf.sum({point; norows, 1; a, (); cube, (2, 0); cube, [1]; noise})
cf.{sum; max}(cube, {1; None}, keepdims=True)
cf.reduce_axis({wide, 1; cube, None; nocols, 1}, lambda s, x: x - s, 0.1)
cf.reduce_axis(a, 0, {cf.multiply, POINT; cf.maximum, 1; cf.bitwise_xor, 0; cf.less, POINT})
cf.reduce_axis({a, 1; nocols, 1}, lambda s, x: x if x > s else s, 1, opaque=True)
cf.max_pool2d({image, 2; p[None], (1, 2); image, 3, stride=(1, 2), padding=1; image[:0], 2})
cf.map_reduce([a], lambda s, x: x, 0, shape=(6, 4), maps=[lambda i, j: (3 - j, i)])
cf.map_reduce([row], cf.add, 0, shape=4, reduction=3, maps=[lambda i, k: (i * 5 + k) % 6])
cf.map_reduce([row], cf.add, 1, shape=(2, 3), loops=6, maps=[at], out_map=lambda i: divmod(i, 3))
cf.map_reduce([row], cf.add, 0.1, shape=(), reduction={6; 0}, maps=[at])
cf.map_reduce([row], lambda s, x: s + x.astype(s.dtype), 0, shape=6, maps=[at], dtype="float16")
cf.map_reduce([row, flags], lambda s, x, y: x.astype(s.dtype), 0, shape=6, maps=[at, at])
cf.map_reduce([row], cf.add, 0, shape=(), reduction=9, maps=[lambda k: (-k * 5 + 40) % 6])
cf.map_reduce([], lambda s: s + s, 1, shape=2, reduction=3, maps=[], dtype=T)
"""

PRODUCTS = """
cf.matmul({wide, far.T; a, m; cube, stack; row, row; p, q}{; , fused=True})
cf.matmul({row, stack; cube, row; norows, m; nocols, norows; col, one; p[:, :1], q[:1]})
{a @ m; A @ m; a @ M}
cf.matmul_grads({a, m, am; cube, stack, grad}{; , fused=True})
cf.matmul_grads({row, row, point; a, row, bias; nocols, norows, a})
cf.map_reduce([a, m], mac, {0; 1}, shape=(4, 5), reduction=6, maps=FACTORS)
cf.map_reduce([a, m], mac, 0, shape=20, loops=(4, 5), reduction=6, maps=FACTORS, out_map=by_column)
cf.conv2d(image, kernel{; , bias; , fused=True; , bias, stride=(2, 1), padding=1, fused=True})
cf.conv2d({image[0], kernel; image[:0], kernel; image[:, :0], kernel[:, :0], bias})
cf.conv2d(p[None], kernel[:, :1], padding=(0, 2))
cf.conv2d(image, {kernel, bias; kernel[:3, :1], groups=3}, padding=1, dilation={1; (3, 2)})
"""

LAYOUT = """
cf.copy({p; point; norows})
cf.reshape({p, (14, 56); a, 24; a, (4, 6); one, (); point, (1, 1); norows, (3, 0)})
cf.transpose({p, (1, 0); image, (0, 1, 3, 2); cube, (-1, 0, 1); point, (); norows, (1, 0)})
cf.flip({p, 0; cube, -1; norows, 1})
cf.slice({p, 0, 1, 9, 3; a, -1, 2, 3; a, 0, 4, 0; a, 1, 5, 1, 9})
cf.broadcast_to({col, (2, 4, 6); point, 3; row, (0, 6); p, (2, 28, 28)})
cf.gather({p, (5, 4), (29, 2), offset=3; a, (3, 3), (1, 0), reverse=(0,); a, (), (); a, 0, 1})
cf.gather(a, 3, -2, offset=9)
cf.set_slice({a, 1, 2, col; p, 0, 0, q; a, 0, 4, norows; a, -1, 5, COL})
cf.concat({[p, q], 0; (a, col, nocols), -1; [cube, CUBE], 0; [cube, cube], 0; [a], 0})
cf.upsample_nearest({p, 2; image, 3; a, 1; norows, 2})
cf.pad({p, (1, 0), (2, 3); a, (0, 0), (0, 0); point, (), ()}{; , mode="edge"})
cf.pad({a; norows}, (1, 2), (0, 1), value={1; point})
cf.pad(row, 1, 2, value={-0.0; nan; POINT})
cf.pad(six, [1] * 6, [0, 1] * 3, mode="edge")
cf.get({a, (1, 2); p, (23, 0); row, 5; point, (); a, [two, 1]})
cf.set({a, (1, 2), 1; p, (0, 0), point; row, two, 0.1; point, (), 0})
cube[{1; -1, 2, 3; ..., ::-2; None, :, 1:3, None; 5:; (); :, np.int64(1)}]
{cube.T; cube.mT; point.T; list(col)}
"""

TENSORS = """
cf.tensor({p; point; norows; P; POINT[()]; A.tolist()})
cf.tensor({p; P; [1, 0]; [0.1, -2.5, 1e39, nan]; [2**40]; True; []}, dtype=T)
cf.tensor(noise, dtype="float16")
cf.full((2, 3), {1; 0.1; -0.0; alien}, dtype=T)
cf.full({(2, 3); (); 0}, point)
cf.from_list((2, 3), {ROW; range(6), dtype=T; [0.1] * 6, dtype=T})
cf.from_storage((6, 4), {A.copy(); A.tobytes(), dtype=T})
(a.shape, a.size, a.ndim, len(a), a.dtype == T)
"""

UNTRACED = """
{point.item(); float(point); int(one); bool(point); format(point, ".3f"); col[:2].tolist()}
{a.numpy(); np.asarray(a); np.array(a, "float64"); point in a; str(norows)}
cf.load(saved("x.{npy; npz; safetensors}", p))
saved("x.{npy; safetensors}", p).read_bytes()
cf.load(saved("x.safetensors", dict(u=a, v=point)), "v")
cf.{tensor([a, b]); from_list((2, 3), row); from_storage((6, 4), a)}
bands.{split(p, 2); split(image, 1); split(a, 0); split(point, 1); split(norows, 1)}
bands.{split; align; repartition}(a, bands.fork(bands.leaf(0, 1), bands.leaf(1, 4)))
bands.{plan_of; inspect; gather}(col)
bands.bands_of(one)
bands.gather(a, out=np.zeros(24, T))
bands.read_range(cube, 1, 3{; , out=np.zeros((2, 4, 6), T), offset=1})
bands.transform(a, lambda band: [band])
cf.{subtract; maximum}(bands.split(a, 2), b)
"""

ONCE = """
cf.{add; divide; maximum; less; bitwise_and}({1, 2; 0.5, 2; True, False})
cf.{negative(1); sqrt(2.0); exp(1.0); exp(1); where(True, 1, 2.0); where(flags, 1, 0)}
cf.{sum([[1, 2], [3, 4]], 0); softmax([1.0, 2.0]); matmul([1.0], [2.0]); flip([True, False], 0)}
cf.add(row, {[1.0] * 6; [1] * 6; np.float32(2); np.float64(2); ROW.astype(">f4")})
cf.{tensor(0.1); tensor(7); tensor(range(3)); tensor(np.arange(3, dtype="u1"), dtype=float)}
cf.full(2, {0.1; 7; True; np.float16(1)})
cf.from_storage(2, bytearray(8))
cf.{add(b=a, a=b); subtract(a, b=b); where(a=a, b=b, condition=flags); astype(dtype=int, t=a)}
cf.{sum(t=a, axis=0); softmax(axis=0, t=a); concat(axis=0, parts=[a, b]); matmul(b=m, a=a)}
cf.{slice(a, count=2, start=1, axis=1, step=2); pad(after=1, before=0, t=row); exp(t=a)}
cf.{flip(a, True); flip(a, np.int32(1)); reshape(a, np.array([6, 4])); sum(a, range(2))}
cf.{sum(a, 0, keepdims=1); matmul(a, m, fused=1); reduce_axis(a, 0, cf.add, 0, name="mine")}
{a + b.with_workers(5); a.with_workers(0) @ m; a.expect()}
{a > b; a <= b; a >= b; a != b; flags | True; flags ^ True}
{2 + a; 2 * a; True & flags; False | flags; a.astype("int32"); a == None; a != "a"}
{np.abs(a); np.sum(flags); np.add(a, b); np.add.reduce(flags); np.from_dlpack(a); range(two)}
bands.{geometry_of((2, 3, 5, 6)); image_plan(2, 5, 1); row_plan(1, 5, 2); leaf(0, 3)}
bands.global_index(bands.geometry_of((3, 5, 6)), bands.Rows(1, 3), 14)
bands.covers(bands.geometry_of((4, 6)), bands.inspect(a))
cf.compile(lambda x, k: dict(u=[x * k], v=(x, k, None)))(a, {2; POINT})
cf.compile(lambda x: (x + B) * B)(a)
cf.compile(lambda x, *, y: x["u"] - y)(dict(u=a), y=b)
cf.compile(lambda x: cf.set(cf.set(x + 1, (0, 0), 5), (1, 1), cf.get(x, (0, 0))) * x)(a)
cf.compile(lambda x, y: cf.softmax(cf.layer_norm(cf.gelu(x @ y + 1))))(a, m)
cf.{trace(cf.add, A, B); bufferize(cf.trace(cf.add, A, B)); compile(cf.add).lower(A, B)}(a, b)
{repr(cf.compile(cf.add)); repr(cf.trace(cf.add, a, b)); repr(cf.compile(cf.add).lower(a, b))}
cf.compile(lambda x: (x + B) * 2 - 1, policy={"reuse"; "allocate"}).lower(a).{peak; literal}_bytes
cf.compile(cf.add).lower(a, b).source(b, c)
"""

ONCE_UNTRACED = """
{a + b.with_fill(2); a.with_fill(2) + b; a.with_fill(nan).T; a.with_fill("s"); two.with_fill(0.5)}
{a.with_fill(0.5).astype("int32"); a.with_fill(0.5) < b}
{a.with_workers(-1); a.with_workers(1.5); format(a, "f"); repr(col)}
{a.check(); a.value_or(b); a.problem; a.workers; a.fill; a.digest()}
{a.reject("mine", "why"); a.reject("mine").check(); repr(a.reject("mine"))}
{repr(cf.InvalidShape("mine", (2, 3), "why")); cf.RankMismatch("mine", (), (2,)).reason}
"""

ALONG_AXES = """
cf.cumulative_sum({wide, 0; wide, 1; p, 1; row; nocols, 1, include_initial=True})
cf.{argmax; argmin}({wide; p, 0; q, 1, keepdims=True; cube, (2, 0); nocols, 1})
cf.take({p; cube}, [[1, -1], [0, 1]], {None; 0; -1})
cf.scatter_add({row, 0, [5, 0, 5, 5], bias; a, 0, [3, 3, 0, 3], b; a, 1, [[1, 1, 0], [2, 2, 2]], b})
"""

OF_MODELS = """
cf.{log; log2; log1p; exp2; expm1; sin; cos}({p; far})
cf.pow({p, q; far, 3; 10000, wide})
cf.log_softmax({wide; far, 0; p; nocols; far, accumulator=None})
cf.{softmax(wide, accumulator="float64"); attention(wide, wide, far, accumulator="float64")}
cf.conv1d(cube, cf.reshape(kernel, (6, 4, 3)), stride=2, padding=1)
cf.conv3d(image, cf.reshape(kernel, (2, 2, 3, 2, 3)), padding=(1, 0, 1), fused=True)
cf.conv_transpose1d(a, kernel[:, :, 0], row[:3], stride=2, output_padding=1)
cf.conv_transpose2d(image, kernel[:3], stride=(1, 2), padding=1, dilation=(2, 1), groups={1; 3})
cf.conv_transpose3d(image, cf.reshape(kernel, (2, 2, 3, 2, 3)), stride=2)
cf.{max_pool1d; avg_pool1d; avg_pool2d}(image[0], 3, stride=2, padding=1)
cf.{max_pool3d; avg_pool3d}(image, (2, 3, 3), stride=2, padding=1)
cf.mse_loss({a, b; p, q, reduction="none"; far, far[0], reduction="sum", accumulator="float64"})
cf.nll_loss(a, [5, 0, -100, 2]{; , row; , row, reduction="none"})
"""

SORTING_UNTRACED = """
cf.{sort; argsort}({q; noise, 0, descending=True; nocols})
cf.topk({q, 7; noise, 3, 0, largest=False})
"""
