//! The man pages and shell completions, made from the arguments' definitions.

use std::fs;
use std::io;
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::arguments::Arguments;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Fish, "fish/vendor_completions.d"),
    (Shell::Zsh, "zsh/vendor-completions"),
];

pub(crate) fn write(share: &Path) -> io::Result<()> {
    let made =
        |directory: &str| fs::create_dir_all(share.join(directory)).map(|()| share.join(directory));
    let mut command = Arguments::command();
    let name = command.get_name().to_owned();
    clap_mangen::generate_to(command.clone(), made("man/man1")?)?;
    for (shell, directory) in COMPLETIONS {
        clap_complete::generate_to(shell, &mut command, &name, made(directory)?)?;
    }
    Ok(())
}
