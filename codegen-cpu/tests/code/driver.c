/* Appended to generated code. It reads the arguments from one file, runs the entry point, and writes
   the arrays to another file. Each array ends, or starts, at a page that cannot be touched. A failed
   launch is reported on standard output and does not stop the later ones. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 65536, MOST = 1 << 16 };

static void *allocate(kz_context *cx, unsigned site, const long long *shape, unsigned rank, unsigned size,
                      int zeroed, int result) {
  size_t count = 1;
  while (rank--) count *= shape[rank];
  return calloc(count + 1, size);
}
static void release(kz_context *cx, void *block) { free(block); }
static int fail(kz_context *cx, unsigned site, const kz_word *values) {
  printf("fail %lld\n", (long long)values[0]);
  return 1;
}
static void print(kz_context *cx, unsigned site, const kz_word *values) { printf("print %lld\n", (long long)values[0]); }
static int foreign(kz_context *cx, unsigned function, const kz_word *args, kz_word *results) {
  results[0] = 2 * args[0];
  return 0;
}
static int launch(kz_context *cx, kz_kernel *kernel, const void *uses, long long threads, int parallel,
                  unsigned id) {
  for (long long thread = 0; thread < threads && !kernel(cx, uses, thread); thread++) {}
  return 0;
}
static int await_turn(kz_context *cx, long long thread) { return 0; }
static void end_turn(kz_context *cx, long long thread) {}

int main(int argc, char **argv) {
  static const kz_runtime runtime = {allocate, release, fail, print, foreign, launch, await_turn, end_turn};
  static kz_word args[MOST], sizes[MOST];
  kz_context cx = {&runtime, 1, 0};
  FILE *in = fopen(argv[1], "rb"), *out = fopen(argv[2], "wb");
  int count = 0, guards_start = argv[3][0] == 's';
  for (; fread(&sizes[count], 8, 1, in); count++) {
    size_t size = sizes[count], whole = (size + PAGE - 1) / PAGE * PAGE;
    char *start = (char *)mmap(0, whole + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0) + PAGE;
    mprotect(start, whole, PROT_READ | PROT_WRITE);
    if (!guards_start) start += whole - size;
    if (fread(start, 1, size, in) != size) return 2;
    args[count] = (kz_word)start;
  }
  int status = kenaz_entry(&cx, args, 0);
  for (int k = 0; k < count; k++) fwrite((void *)args[k], 1, sizes[k], out);
  return status;
}
