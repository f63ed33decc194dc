/* Filled in by build.rs. A section goes to the first pattern that names it. */

/* All that runs before the program can tell the kernel how to read it. */
SECTIONS {
  .text.start : {
    *crt*.o(.text .text.*)
    *(.text.main .text.*run_as_main* .text.*ARGV_INIT_ARRAY*)
    *libgcc_eh.a:*(.text .text.*)
    /* members */
  }
  .init : { KEEP(*(SORT_NONE(.init))) }
  .fini : { KEEP(*(SORT_NONE(.fini))) }
  .iplt : { *(.iplt) }
} INSERT AFTER .text;

SECTIONS {
  .rodata.start : { *crt*.o(.rodata .rodata.*) *libc.a:*(.rodata .rodata.*) *libgcc_eh.a:*(.rodata .rodata.*) }
} INSERT BEFORE .eh_frame_hdr;

/* Tables that nothing reads at a start keep the kernel's first reading away from what follows. */
SECTIONS {
  .gcc_except_table : { *(.gcc_except_table .gcc_except_table.*) }
  .rodata.seldom : {
    *p256*(.rodata*)
    /* tables */
  }
} INSERT AFTER .eh_frame;

/* A call's functions fill pieces of 2 MB, each of which is mapped in one step. The constants end their segment, so that
   no piece of other code is, which would count as memory in use. */
SECTIONS {
  .text.call : ALIGN(0x200000) {
    /* ring's own code for hashing. */
    *libring*:*sha256*(.text .text.*) *libring*:*-cpu*(.text .text.*)
    *libring*:*-crypto.o(.text .text.*) *libring*:*-mem.o(.text .text.*)
    /* functions */
    . = ALIGN(0x200000);
  }
  .rodata.call : { *(.rodata .rodata.*) }
} INSERT BEFORE .text;
