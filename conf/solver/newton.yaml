name: newton
