/* Sorts spheres into a bounding volume hierarchy. The includer defines `real` and `kg_sqrt`.
 *
 * It is a binary heap with a row for each node. The root is row 1, the children of node i are 2i and
 * 2i + 1, and n spheres are the leaves from row n on. Row 0 starts with n. A node is the box about
 * its spheres' centres, with their largest radius, and is split along its longest axis. */
enum {
    KG_NODE_CENTRE = 0,
    KG_NODE_RADIUS = 3,
    KG_NODE_NUMBER = 4, /* of a leaf: its place among the spheres as they were given */
    KG_NODE_HALF_SIZES = 5,
    KG_NODE_REACH = 8, /* the radius of a sphere about the whole node */
    KG_NODE_SIZE = 9
};

/* The leaves from left to right: those of the deepest level, and then those of the one above. */
typedef struct {
    real *tree;
    long count, deepest;
} kg_leaves;

static real *kg_leaf(kg_leaves leaves, long place)
{
    const long row = leaves.deepest + place;
    return leaves.tree + KG_NODE_SIZE * (row < 2 * leaves.count ? row : row - leaves.count);
}

/* The place of a node's leftmost leaf for side 0, and of its rightmost for side 1. */
static long kg_end_of_node(kg_leaves leaves, long node, int side)
{
    while (node < leaves.count) node = 2 * node + side;
    return node - leaves.deepest + (node < leaves.deepest ? leaves.count : 0);
}

/* Quickselect: no leaf before `middle` is farther along the axis than any from there on. */
static void kg_split_leaves(kg_leaves leaves, long first, long middle, long last, int axis)
{
    unsigned long seed = 1; /* A sensor's points are ordered, which a fixed pivot would suffer from. */
    while (first < last) {
        seed = (seed * 1664525 + 1013904223) & 0xffffffff;
        const real pivot = kg_leaf(leaves, first + (long)(seed >> 8) % (last - first + 1))[axis];
        long i = first, j = last;
        while (i <= j) {
            while (kg_leaf(leaves, i)[axis] < pivot) ++i;
            while (kg_leaf(leaves, j)[axis] > pivot) --j;
            if (i > j) break;
            real *const a = kg_leaf(leaves, i++), *const b = kg_leaf(leaves, j--);
            for (int k = 0; k <= KG_NODE_NUMBER; ++k) {
                const real kept = a[k];
                a[k] = b[k];
                b[k] = kept;
            }
        }
        if (j < middle) first = i;
        if (middle < i) last = j;
    }
}

/* Fills a node's row, but for its number, from its leaves. Returns its longest axis. */
static int kg_bound_leaves(kg_leaves leaves, long first, long last, real *node)
{
    real lower[4], upper[4], squared = 0, *const half = node + KG_NODE_HALF_SIZES;
    for (int k = 0; k < 4; ++k) lower[k] = upper[k] = kg_leaf(leaves, first)[k];
    for (long place = first + 1; place <= last; ++place) {
        const real *const leaf = kg_leaf(leaves, place);
        for (int k = 0; k < 4; ++k) {
            lower[k] = leaf[k] < lower[k] ? leaf[k] : lower[k];
            upper[k] = leaf[k] > upper[k] ? leaf[k] : upper[k];
        }
    }
    int longest = 0;
    for (int k = 0; k < 3; ++k) {
        node[KG_NODE_CENTRE + k] = (lower[k] + upper[k]) / 2;
        half[k] = (upper[k] - lower[k]) / 2;
        squared += half[k] * half[k];
        if (half[k] > half[longest]) longest = k;
    }
    node[KG_NODE_RADIUS] = upper[KG_NODE_RADIUS];
    node[KG_NODE_REACH] = upper[KG_NODE_RADIUS] + kg_sqrt(squared);
    return longest;
}

/* `tree` gets 2 count + 1 rows. The numbers must be finite. `radius_step` is 0 for one radius. */
static void kg_sort_spheres(
    const real *centres, const real *radii, long radius_step, long count, real *tree)
{
    kg_leaves leaves = {tree, count, 1};
    while (leaves.deepest < count) leaves.deepest *= 2;
    for (long i = 0; i < KG_NODE_SIZE * (2 * count + 1); ++i) tree[i] = 0;
    tree[0] = (real)count;
    for (long place = 0; place < count; ++place) {
        real *const leaf = kg_leaf(leaves, place);
        for (int k = 0; k < 3; ++k) leaf[KG_NODE_CENTRE + k] = centres[3 * place + k];
        leaf[KG_NODE_RADIUS] = radii[radius_step * place];
        leaf[KG_NODE_NUMBER] = (real)place;
    }
    for (long node = 1; node < 2 * count; ++node) {
        const long first = kg_end_of_node(leaves, node, 0), last = kg_end_of_node(leaves, node, 1);
        const int axis = kg_bound_leaves(leaves, first, last, tree + KG_NODE_SIZE * node);
        if (node < count) kg_split_leaves(leaves, first, kg_end_of_node(leaves, 2 * node + 1, 0), last, axis);
    }
}
