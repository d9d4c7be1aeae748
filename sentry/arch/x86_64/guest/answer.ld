/* Flat code for stub.S to include, which begins with its entry. It can have no data. */
OUTPUT_FORMAT(binary)
ENTRY(answer_call)
SECTIONS
{
	.text : { *(.text.entry) *(.text*) *(.rodata*) }
	.data : { *(.data*) *(.bss*) }
	/DISCARD/ : { *(*) }
}
ASSERT(SIZEOF(.data) == 0, "the stub has no writable data")
