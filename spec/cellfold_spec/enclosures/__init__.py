"""Enclosures: for each element, an interval that holds the result of every right kernel.

A *rule* takes the enclosures of an operation's operands and gives that of its result. It finds the
range of the exact result, and widens that by the rounding that a right kernel may commit. A step
that is exact however it is ordered adds nothing. Read in this order:

    formulas      the algebra, on real numbers; Z3 runs this code
    intervals     what an enclosure is
    rounding      the formats that a kernel may round to, and one rounding
    terms         what a sum remembers, so that it may be regrouped or rescaled later
    elementwise   adding, multiplying and dividing
    functions     exp, log, tanh and their like
    choices       comparing and selecting
    ranking       maxima, sorting and their indices
    sums          sums, means and running products
    products      matrix products, and every other bilinear map
    windows       convolution and pooling
    indexing      gathering and scattering
    softmax       softmax and its relatives
    norms         variance, and the normalisations
    integers      integer arithmetic, which is exact
    laws          that each rule encloses

Infinities and NaN are ordinary values here, so run the rules under `np.errstate(all="ignore")`.
"""
