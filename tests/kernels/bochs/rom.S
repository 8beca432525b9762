/* A firmware that does nothing but enter 64-bit mode with AVX-512 enabled and call guest_main. */
#define ROM 0xf0000
#define TABLES 0x1000
#define STACK 0x90000

	.section .rom, "ax"
	.code16
start:	lgdtl	%cs:gdt_pointer - start
	mov	$TABLES, %di
	mov	$0x3000, %cx
	xor	%al, %al
	rep stosb

	/* Of the first 32 MiB, every other 2 MiB page is mapped, so that each has a guard on both sides. */
	movl	$TABLES + 0x1003, TABLES
	movl	$TABLES + 0x2003, TABLES + 0x1000
	movl	$3 << 30 | 0x83, TABLES + 0x1000 + 8 * 3	/* the last GiB, for the ROM */
	.irp	page, 0, 2, 4, 6, 8, 10, 12, 14
	movl	$\page << 21 | 0x83, TABLES + 0x2000 + 8 * \page
	.endr
	mov	$TABLES, %eax
	mov	%eax, %cr3

	mov	$0x40620, %eax		/* OSXSAVE, OSXMMEXCPT, OSFXSR, PAE */
	mov	%eax, %cr4
	mov	$0xc0000080, %ecx	/* EFER */
	rdmsr
	or	$0x100, %eax		/* long mode */
	wrmsr
	mov	$0x80000023, %eax	/* paging, NE, MP, protection */
	mov	%eax, %cr0
	ljmpl	$8, $long_mode

	.code64
long_mode:
	mov	$STACK, %esp
	mov	$0xfff00000, %esi
	mov	$0x100000, %edi
	mov	$ROM, %ecx
	rep movsb
	xor	%ecx, %ecx
	xor	%edx, %edx
	mov	$0xe7, %eax		/* x87, SSE, AVX and the three parts of AVX-512 */
	xsetbv
	call	guest_main
	ud2				/* with no handlers, any fault stops the emulator */

	.balign	8
gdt:	.quad	0, 0x00209b0000000000
gdt_pointer:
	.word	15
	.long	gdt

	.code16
	.org	0xfff0
	ljmp	$ROM >> 4, $0
	.org	0x10000

	.section .note.GNU-stack, "", @progbits
