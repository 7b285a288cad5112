/* All that generated code needs on Windows, where no C runtime is linked: the compiler may have none,
   and MinGW's `fma` rounds twice. */

struct kz_context;
__declspec(dllexport) int kenaz_entry(struct kz_context *, const unsigned long long *, unsigned long long *);

/* The functions that a compiler may call of its own accord. The loader supplies them. */
__declspec(dllexport) void *kenaz_imports[15];
#define KZ_IMPORT(position, result, name, params, args) \
  __attribute__((used, noinline)) result name params { return ((result(*) params)kenaz_imports[position])args; }
#define KZ_IMPORT_MATHS(first, T, f) \
  KZ_IMPORT(first, T, floor##f, (T a), (a)) \
  KZ_IMPORT(first + 1, T, ceil##f, (T a), (a)) \
  KZ_IMPORT(first + 2, T, trunc##f, (T a), (a)) \
  KZ_IMPORT(first + 3, T, rint##f, (T a), (a)) \
  KZ_IMPORT(first + 4, T, sqrt##f, (T a), (a)) \
  KZ_IMPORT(first + 5, T, fma##f, (T a, T b, T c), (a, b, c))
KZ_IMPORT(0, void *, memcpy, (void *to, const void *from, __SIZE_TYPE__ bytes), (to, from, bytes))
KZ_IMPORT(1, void *, memmove, (void *to, const void *from, __SIZE_TYPE__ bytes), (to, from, bytes))
KZ_IMPORT(2, void *, memset, (void *to, int byte, __SIZE_TYPE__ bytes), (to, byte, bytes))
KZ_IMPORT_MATHS(3, float, f)
KZ_IMPORT_MATHS(9, double, )

#ifdef _MSC_VER
int _fltused;
int _DllMainCRTStartup(void *library, unsigned reason, void *reserved) { return 1; }
#else
int DllMainCRTStartup(void *library, unsigned reason, void *reserved) { return 1; }
int __popcountdi2(unsigned long long a) {
  a -= a >> 1 & 0x5555555555555555;
  a = (a & 0x3333333333333333) + (a >> 2 & 0x3333333333333333);
  return ((a + (a >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}
#endif

/* A stack grows one page at a time, so a function with a large frame first has each page touched. */
#ifdef __x86_64__
/* The frame has `rax` bytes. Every register is kept. */
__asm__(".text\n.globl __chkstk\n.globl ___chkstk_ms\n__chkstk:\n___chkstk_ms:\n"
        "  push %rax\n  push %rcx\n  lea 24(%rsp), %rcx\n"
        "1:cmp $4096, %rax\n  jb 2f\n  sub $4096, %rcx\n  test %al, (%rcx)\n  sub $4096, %rax\n  jmp 1b\n"
        "2:sub %rax, %rcx\n  test %al, (%rcx)\n  pop %rcx\n  pop %rax\n  ret\n");
#else
/* The frame has `16 * x15` bytes. Only `x16` and `x17` may change. */
__asm__(".text\n.p2align 2\n.globl __chkstk\n__chkstk:\n"
        "  lsl x16, x15, 4\n  mov x17, sp\n"
        "1:sub x17, x17, 4096\n  ldr xzr, [x17]\n  subs x16, x16, 4096\n  b.gt 1b\n  ret\n");
#endif

