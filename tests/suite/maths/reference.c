/* The C library's long double functions, as the reference for kenaz's own.
 *
 * `reference NAME` reads pairs of doubles, which are operands. For each it writes the double nearest
 * to the result, and the relative difference that remains. With no NAME it prints the number of
 * significant bits that it works with. */

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

typedef long double wide;

static wide recip(wide x) { return 1 / x; }
static wide rsqrt(wide x) { return 1 / sqrtl(x); }

static const struct {
    const char *name;
    wide (*unary)(wide);
    wide (*binary)(wide, wide);
} functions[] = {
    {"exp", expl}, {"exp2", exp2l}, {"exp_m1", expm1l}, {"ln", logl}, {"ln_1p", log1pl},
    {"log2", log2l}, {"log10", log10l}, {"sin", sinl}, {"cos", cosl}, {"tan", tanl},
    {"asin", asinl}, {"acos", acosl}, {"atan", atanl}, {"sinh", sinhl}, {"cosh", coshl},
    {"tanh", tanhl}, {"cbrt", cbrtl}, {"erf", erfl},
    {"exp_fast", expl}, {"ln_fast", logl}, {"recip_fast", recip}, {"rsqrt_fast", rsqrt},
    {"powf", NULL, powl}, {"atan2", NULL, atan2l}, {"hypot", NULL, hypotl}, {"rem", NULL, fmodl},
};

int main(int argc, char **argv) {
    if (argc < 2) return printf("%d", LDBL_MANT_DIG) < 0;
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        if (strcmp(functions[i].name, argv[1]) != 0) continue;
        double in[2];
        while (fread(in, sizeof in, 1, stdin) == 1) {
            wide result = functions[i].unary ? functions[i].unary(in[0]) : functions[i].binary(in[0], in[1]);
            double nearest = result;
            double out[2] = {nearest, isfinite(nearest) && nearest != 0 ? (result - nearest) / nearest : 0};
            fwrite(out, sizeof out, 1, stdout);
        }
        return 0;
    }
    return 1;
}
