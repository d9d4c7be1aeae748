/* Expands every row of the table. The includer defines SYSCALL(name, support, class, arguments,
 * route...) and REFUSED(name, reason, route...), and takes `arguments` apart with ROW_EACH(). */
#include "syscall/numbers.h"

/* Each kind of argument is (kind, C type, how to convert the register, name, set of names). */
#define INT(name) (ARGUMENT_INT, int, (int), name, NULL)
#define UINT(name) (ARGUMENT_UINT, unsigned, (unsigned), name, NULL)
#define LONG(name) (ARGUMENT_LONG, int64_t, (int64_t), name, NULL)
#define ULONG(name) (ARGUMENT_ULONG, uint64_t, (uint64_t), name, NULL)
#define HEX(name) (ARGUMENT_HEX, uint64_t, (uint64_t), name, NULL)
#define SIZE(name) (ARGUMENT_ULONG, size_t, (size_t), name, NULL)
#define OFFSET(name) LONG(name)
#define FD(name) (ARGUMENT_FD, int, (int), name, NULL)
#define MODE(name) (ARGUMENT_MODE, mode_t, (uint16_t), name, NULL)
#define SIGNAL(name) (ARGUMENT_SIGNAL, int, (int), name, NULL)
#define FLAGS(name, set) (ARGUMENT_FLAGS, unsigned, (unsigned), name, #set)
#define FLAGS64(name, set) (ARGUMENT_FLAGS, uint64_t, (uint64_t), name, #set)
#define CHOICE(name, set) (ARGUMENT_CHOICE, int, (int), name, #set)
#define IN(name) (ARGUMENT_POINTER, uaddr_t, uaddr, name, NULL)
#define OUT(name) IN(name)
#define PATH(name) (ARGUMENT_PATH, uaddr_t, uaddr, name, NULL)
#define STRING(name) (ARGUMENT_STRING, uaddr_t, uaddr, name, NULL)
#define STRINGS(name) (ARGUMENT_STRINGS, uaddr_t, uaddr, name, NULL)
#define SOCKADDR(name) (ARGUMENT_SOCKADDR, uaddr_t, uaddr, name, NULL)
#define STRUCT(name, type) (ARGUMENT_STRUCT, uaddr_t, uaddr, name, #type)

#define ARGS(...) (__VA_ARGS__)
#define FULL (SYSCALL_FULL, NULL)
#define PARTIAL(missing) (SYSCALL_PARTIAL, missing)

/* Gives apply(index, kind, type, convert, name, names) for each argument. */
#define ROW_EACH(apply, arguments) ROW_EACH_0(apply, ROW_OPEN arguments)
#define ROW_OPEN(...) __VA_ARGS__
#define ROW_CALL(apply, ...) apply(__VA_ARGS__)
#define ROW_ONE(apply, index, argument) ROW_CALL(apply, index, ROW_OPEN argument)
#define ROW_EACH_0(f, ...) __VA_OPT__(ROW_EACH_1(f, __VA_ARGS__))
#define ROW_EACH_1(f, a, ...) ROW_ONE(f, 0, a) __VA_OPT__(ROW_EACH_2(f, __VA_ARGS__))
#define ROW_EACH_2(f, a, ...) ROW_ONE(f, 1, a) __VA_OPT__(ROW_EACH_3(f, __VA_ARGS__))
#define ROW_EACH_3(f, a, ...) ROW_ONE(f, 2, a) __VA_OPT__(ROW_EACH_4(f, __VA_ARGS__))
#define ROW_EACH_4(f, a, ...) ROW_ONE(f, 3, a) __VA_OPT__(ROW_EACH_5(f, __VA_ARGS__))
#define ROW_EACH_5(f, a, ...) ROW_ONE(f, 4, a) __VA_OPT__(ROW_ONE(f, 5, __VA_ARGS__))

#include "syscall/table/descriptor.def"
#include "syscall/table/ipc.def"
#include "syscall/table/memory.def"
#include "syscall/table/path.def"
#include "syscall/table/process.def"
#include "syscall/table/refused.def"
#include "syscall/table/signal.def"
#include "syscall/table/socket.def"
#include "syscall/table/system.def"

#undef INT
#undef UINT
#undef LONG
#undef ULONG
#undef HEX
#undef SIZE
#undef OFFSET
#undef FD
#undef MODE
#undef SIGNAL
#undef FLAGS
#undef FLAGS64
#undef CHOICE
#undef IN
#undef OUT
#undef PATH
#undef STRING
#undef STRINGS
#undef SOCKADDR
#undef STRUCT
#undef ARGS
#undef FULL
#undef PARTIAL
#undef SYSCALL
#undef REFUSED
