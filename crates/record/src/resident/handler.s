# The code that we put into a process. `handler.rs` gives the constants, and `mailbox.rs` the layout
# of a box. It reads foreign pointers only through the kernel, so no state of the program can crash it.

.pushsection .rodata.resident, "a"
.balign 8
.globl resident_start, resident_errand, resident_handler, resident_restorer, resident_end
.hidden resident_start, resident_errand, resident_handler, resident_restorer, resident_end

resident_start:
.Lpid:      .quad 0
.Lmailbox:  .quad 0
.Lsaved:    .fill 8, 8, 0

# One system call for the recorder. What follows it runs only if the recorder dies meanwhile.
resident_errand:
    syscall
    mov rax, [rip + .Lsaved]
    mov rdi, [rip + .Lsaved + 8]
    mov rsi, [rip + .Lsaved + 16]
    mov rdx, [rip + .Lsaved + 24]
    mov r10, [rip + .Lsaved + 32]
    mov rcx, [rip + .Lsaved + 40]
    mov r11, [rip + .Lsaved + 48]
    jmp [rip + .Lsaved + 56]

# Unwinders know a signal frame by these very bytes.
resident_restorer:
    mov rax, {RT_SIGRETURN}
    syscall

# rsi: siginfo_t, rdx: ucontext_t
resident_handler:
    cmp dword ptr [rsi + {SI_CODE}], {POLL_IN}
    jne .Lnot_ours
    # A forked child has this code, but no mailbox.
    mov eax, {GETPID}
    syscall
    cmp rax, [rip + .Lpid]
    jne .Lnot_ours
    mov eax, {GETTID}
    syscall
    mov r8, [rip + .Lmailbox]
    mov ecx, {BOXES}
.Lnext_box:
    cmp rax, [r8 + {TID}]
    je .Lours
    add r8, {BOX_SIZE}
    loop .Lnext_box
.Lnot_ours:
    ret

# rbx: the box, r12: where to write, r13: ucontext_t, r14: the next fiber,
# r15: the copied words that may hold that fiber's stack pointer, rbp: how far we have looked for roots
.Lours:
    push rbx
    push rbp
    push r12
    push r13
    push r14
    push r15
    mov rbx, r8
    mov r13, rdx
    mov eax, [rsi + {SI_FD}]
    cmp eax, [rbx + {CLOCK}]
    jne .Lbreakpoint
    cmp qword ptr [rbx + {PASSES}], {MOST_PASSES}
    adc qword ptr [rbx + {PASSES}], 0
    # An empty box begins a new lap, so that the same few pages serve.
    mov rax, [rbx + {HEAD}]
    cmp rax, [rbx + {TAIL}]
    jne .Lregisters
    shr rax, 32
    inc eax
    shl rax, 32
    mov [rbx + {HEAD}], rax
.Lregisters:
    mov eax, eax
    lea r12, [rbx + rax + {SAMPLES}]
    mov r15, r12
    cmp eax, {BOX_SIZE} - {SAMPLES} - {GREGS_SIZE} - 8
    ja .Lpark
    lea rsi, [r13 + {GREGS}]
    mov rdi, r12
    mov ecx, {GREGS_SIZE} / 8
    rep movsq
    mov r12, rdi

    xor r14d, r14d
    mov rbp, [r13 + {RSP}]
    mov rsi, [rbx + {STATE}]
    test rsi, rsi
    jz .Lsystem_stack
    mov rsi, [rsi]
    add rsi, {CURRENT_STACK}
    lea rdx, [rsi + {C_STACK} - {CURRENT_STACK} + 8]
    call .Lcopy
    jne .Lpark
    mov r14, [rsi]
    mov rbp, [rsi + {C_STACK} - {CURRENT_STACK}]
.Lsystem_stack:
    mov rdx, [rbx + {TOP}]
    mov rsi, [r13 + {RSP}]
    sub rsi, {RED_ZONE}
    mov rax, rdx
    sub rax, rsi
    cmp rax, {BOX_SIZE}
    cmova rsi, rbp
    # A link on another thread's stack means that this one does not hold its domain.
    cmp rbp, rsi
    jb .Lpark
    cmp rbp, rdx
    jae .Lpark
    mov rbp, rsi
    call .Lcopy
    jne .Lpark
    test r14, r14
    jz .Lpublish

.Lfiber:
    mov rsi, r14
    lea rdx, [rsi + {FIBER_HEADER}]
    call .Lcopy
    jne .Lnext_root
    mov rdx, [r12 - 8]
    mov rax, rdx
    sub rax, r14
    cmp rax, {LARGEST_FIBER}
    jae .Lnext_root
    add r14, {FIBER_HEADER}
    mov rsi, [r13 + {RSP}]
    cmp rsi, r14
    jb .Llowest
    cmp rsi, rdx
    jbe .Lframes
    # A call that cannot allocate keeps the stack pointer in a register, which C may have saved since.
.Llowest:
    mov rsi, rdx
.Lnext_word:
    mov rax, [r15]
    cmp rax, r14
    cmovb rax, rsi
    cmp rax, rsi
    cmovb rsi, rax
    add r15, 8
    cmp r15, r12
    jb .Lnext_word
.Lframes:
    sub rsi, {JUST_POPPED}
    add rdx, {HANDLER}
    call .Lcopy
    jne .Lnext_root
    mov r15, r12
    mov r14, [r12 - 8]
    test r14, r14
    jnz .Lfiber

    # Around a callback, a fiber's parent is in a continuation, which a C frame has as its one root.
.Lnext_root:
    add rbp, 8
    lea rax, [rbp + 24]
    cmp rax, [rbx + {TOP}]
    ja .Lpublish
    cmp qword ptr [rbp], 1
    jne .Lnext_root
    cmp qword ptr [rbp + 8], 1
    jne .Lnext_root
    mov rsi, [rbp + 16]
    lea rax, [rsi + {ROOT_REACH}]
    sub rax, rbp
    cmp rax, 2 * {ROOT_REACH}
    ja .Lnext_root
    lea rdx, [rsi + 8]
    call .Lcopy
    jne .Lnext_root
    mov rsi, [rsi]
    lea rdx, [rsi + 8]
    sub rsi, 8
    call .Lcopy
    jne .Lnext_root
    cmp byte ptr [rsi], {CONTINUATION_TAG}
    jne .Lnext_root
    mov r14, [rsi + 8]
    dec r14
    mov r15, r12
    jmp .Lfiber

.Lpublish:
    xor eax, eax
    mov [r12], rax
    sub r12, rbx
    sub r12, {SAMPLES} - 8
    mov [rbx + {HEAD}], r12d
    jmp .Lreturn

# Adds the part from rsi up to rdx. If it could be read, sets the zero flag, and rsi to the copy.
.Lcopy:
    and rsi, -8
    sub rdx, rsi
    and rdx, -8
    lea rax, [rbx + {BOX_SIZE} - 24]
    sub rax, r12
    jb .Lfull
    cmp rdx, rax
    ja .Lfull
    mov [r12], rsi
    mov [r12 + 8], rdx
    lea rax, [r12 + 16]
    push rdx
    push rax
    mov rdi, [rbx + {TID}]
    mov rsi, rsp
    mov edx, 1
    mov r10, r12
    mov r8, rdx
    xor r9d, r9d
    mov eax, {PROCESS_VM_READV}
    syscall
    pop rsi
    pop rdx
    cmp rax, rdx
    jne .Lunreadable
    lea r12, [rsi + rdx]
.Lunreadable:
    ret

# A change of mask that spares our signal may pass, as each tick of OCaml 4's threads makes a few.
.Lbreakpoint:
    mov rax, [r13 + {RIP}]
    cmp rax, [rbx + {SET_MASK}]
    jne .Lpark
    mov rax, [rbx + {PASSES}]
    dec rax
    js .Lpark
    mov [rbx + {PASSES}], rax
    mov rax, [r13 + {RSI}]
    test rax, rax
    jz .Lreturn
    # The function is about to read this too.
    bt dword ptr [rax], {SIGNAL} - 1
    jnc .Lreturn
    jmp .Lpark

.Lfull:
    pop rax
# Waits for the recorder to deal with the thread, unless it is gone, or stays away for long.
.Lpark:
    mov [rbx + {PARKED}], r13
    sub rsp, {SEGMENT_STATUS}
    # To give itself the name that it has makes news, which wakes the recorder.
    mov rsi, rsp
    mov edi, {GET_NAME}
    mov eax, {PRCTL}
    syscall
    mov edi, {SET_NAME}
    mov eax, {PRCTL}
    syscall
    mov ebp, {NAPS}
.Lnap:
    mov edi, [rbx + {SEGMENT}]
    mov esi, {IPC_STAT}
    mov rdx, rsp
    mov eax, {SHMCTL}
    syscall
    # As another user, or in another namespace, it cannot tell.
    test eax, eax
    jnz .Lawaited
    cmp qword ptr [rsp + {ATTACHED}], 2
    jb .Lunpark
.Lawaited:
    xor esi, esi
    push {NAP}
    push rsi
    mov rdi, rsp
    mov eax, {NANOSLEEP}
    syscall
    pop rax
    pop rax
    cmp [rbx + {PARKED}], rsi
    je .Lunpark
    dec ebp
    jnz .Lnap
.Lunpark:
    mov qword ptr [rbx + {PARKED}], 0
    add rsp, {SEGMENT_STATUS}
.Lreturn:
    pop r15
    pop r14
    pop r13
    pop r12
    pop rbp
    pop rbx
    ret

.balign 8
resident_end:
.popsection
