from kb_distill.cli import main

main(prog_name="kb-distill")
