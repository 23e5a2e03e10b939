name: folder
path: null
