"""The files of the page. Being a package, the folder is installed with the rest."""
