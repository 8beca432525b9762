/* One ROM of 1 MiB: the program, which is copied to RAM, and then the firmware. */
regions = 0x400000;

SECTIONS {
  .program 0x100000 : AT(0) { *(.text* .rodata* .data* .got* .bss*) }
  .rom 0xf0000 : AT(0xf0000) { KEEP(*(.rom)) }
  /DISCARD/ : { *(.eh_frame .note* .comment .init_array*) }
}
