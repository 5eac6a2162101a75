from lgnet_trainer.cli import main

if __name__ == "__main__":  # data-loading processes import this module again
    main(prog_name="lgnet-train")
