//! `#[derive(Setting)]`, which `wasmill_core::manifest::Setting` describes.

use heck::ToKebabCase;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Data, DataEnum, DeriveInput, Error, Expr, Field, Fields, LitStr, Result, Type};

/// Derives the reading and the JSON Schema of a struct or an enum.
#[proc_macro_derive(Setting, attributes(setting))]
pub fn derive(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = syn::parse_macro_input!(input as DeriveInput);
    let impls = match &input.data {
        Data::Struct(data) => table(&input, &data.fields),
        Data::Enum(data) => choice(&input, data),
        Data::Union(_) => Err(Error::new_spanned(&input, "expected a struct or an enum")),
    };
    let impls = impls.unwrap_or_else(Error::into_compile_error);
    quote!(const _: () = { use wasmill_core::manifest as m; #impls };).into()
}

/// What the attributes of a type, a field or a variant say.
#[derive(Default)]
struct Options {
    doc: String,
    name: Option<String>,
    required: bool,
    flatten: bool,
    table: bool,
    skip: bool,
    default: Option<Expr>,
    via: Option<Type>,
    check: Option<Type>,
    when: Option<Expr>,
}

fn options(attributes: &[Attribute]) -> Result<Options> {
    let mut options = Options::default();
    let mut lines = Vec::new();
    for attribute in attributes {
        if attribute.path().is_ident("doc") {
            let line = &attribute.meta.require_name_value()?.value;
            lines.push(syn::parse2::<LitStr>(quote!(#line))?.value().trim().to_owned());
        } else if attribute.path().is_ident("setting") {
            attribute.parse_nested_meta(|meta| {
                match meta.path.require_ident()?.to_string().as_str() {
                    "name" => options.name = Some(meta.value()?.parse::<LitStr>()?.value()),
                    "required" => options.required = true,
                    "flatten" => options.flatten = true,
                    "table" => options.table = true,
                    "skip" => options.skip = true,
                    "check" => options.check = Some(meta.value()?.parse()?),
                    "default" => options.default = Some(meta.value()?.parse()?),
                    "via" => options.via = Some(meta.value()?.parse()?),
                    "when" => options.when = Some(meta.value()?.parse()?),
                    _ => return Err(meta.error("unknown option")),
                }
                Ok(())
            })?;
        }
    }
    options.doc = lines.split(String::is_empty).next().unwrap_or_default().join(" ");
    Ok(options)
}

/// `T`, if `outer` is `Option<T>`.
fn inside_option(outer: &Type) -> Option<&Type> {
    let Type::Path(path) = outer else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let syn::PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    if let syn::GenericArgument::Type(inner) = arguments.args.first()? { Some(inner) } else { None }
}

/// A field's keys for the schema, and the expression that reads it.
fn field(field: &Field) -> Result<(TokenStream, TokenStream)> {
    let Options { doc, name, required, flatten, table, skip, default, via, check, when } =
        options(&field.attrs)?;
    if skip {
        return Ok((quote!([]), quote!(Default::default())));
    }
    let name = name.or_else(|| field.ident.as_ref().map(ToString::to_string));
    let optional = inside_option(&field.ty);
    let read_as = via.as_ref().or(check.as_ref()).or(optional).unwrap_or(&field.ty);
    let always = when.is_none();
    let keys = if flatten {
        quote!(<#read_as as m::Keys>::keys().into_iter().map(|key| key.required_only_if(#always)))
    } else if doc.is_empty() {
        return Err(Error::new_spanned(field, "a key needs a doc comment, which editors show"));
    } else {
        let default = default.iter();
        quote!([m::Key::of::<#read_as>(#name, #doc, #required && #always) #(.with_default(#default))*])
    };
    let mut read = match () {
        _ if flatten => quote!(Some(<#read_as as m::Keys>::from_table(table))),
        _ if table => quote!(Some(table.keys_under::<#read_as>(#name))),
        _ if required => quote!(table.required::<#read_as>(#name)),
        _ => quote!(table.optional::<#read_as>(#name)),
    };
    if let Some(when) = &when {
        read = quote!(if #when { #read } else { None });
    }
    if let Some(default) = &default {
        read = quote!(Some(#read.unwrap_or_else(|| m::default_of(#default))));
    }
    if via.is_some() {
        read = quote!(#read.map(Into::into));
    }
    if check.is_some() {
        let own = if flatten { quote!(table) } else { quote!(&table.at(#name)) };
        read = quote!(#read.and_then(|read| read.check(#own)));
    }
    let is_total = default.is_some() || (always && check.is_none() && (flatten || table));
    let value = match optional {
        Some(_) => read,
        None if is_total => quote!(#read.expect("it has a default")),
        None => quote!(#read.unwrap_or_default()),
    };
    Ok((keys, value))
}

fn table(input: &DeriveInput, fields: &Fields) -> Result<TokenStream> {
    let (keys, values): (Vec<_>, Vec<_>) = fields.iter().map(field).collect::<Result<_>>()?;
    let members = fields.members();
    let about = options(&input.attrs)?.doc;
    let name = &input.ident;
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        impl #generics m::Keys for #name #arguments #bounds {
            const ABOUT: &'static str = #about;
            fn keys() -> Vec<m::Key> { std::iter::empty() #(.chain(#keys))* .collect() }
            fn from_table(table: &m::Table<'_>) -> Self { Self { #(#members: #values),* } }
        }
        impl #generics m::Setting for #name #arguments #bounds {
            fn schema() -> m::Json { m::schema::table(<Self as m::Keys>::keys()) }
            fn read(table: &m::Table<'_>, key: &str) -> Option<Self> {
                table.table(key).map(|table| <Self as m::Keys>::from_table(&table))
            }
        }
    })
}

fn choice(input: &DeriveInput, data: &DataEnum) -> Result<TokenStream> {
    let mut words = Vec::new();
    let mut docs = Vec::new();
    for variant in &data.variants {
        let Options { name, doc, .. } = options(&variant.attrs)?;
        words.push(name.unwrap_or_else(|| variant.ident.to_string().to_kebab_case()));
        docs.push(doc);
    }
    let variants: Vec<_> = data.variants.iter().map(|variant| &variant.ident).collect();
    let tables: Vec<_> = data.variants.iter().flat_map(|it| &it.fields).map(|field| &field.ty).collect();
    let name = &input.ident;
    if tables.is_empty() {
        return Ok(quote! {
            impl m::FromManifest for #name {
                fn schema() -> m::Json { m::schema::words(&[#(#words),*]) }
                fn from_manifest(item: &m::Item, _: &std::path::Path) -> Result<Self, String> {
                    m::choose(item, [#((#words, Self::#variants)),*])
                }
            }
            impl std::fmt::Display for #name {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    f.pad(match self { #(Self::#variants => #words),* })
                }
            }
        });
    }
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        impl #generics m::Setting for #name #arguments #bounds {
            fn schema() -> m::Json {
                m::schema::any_of([#(m::schema::typed(#words, #docs, <#tables as m::Keys>::keys())),*])
            }
            fn read(table: &m::Table<'_>, key: &str) -> Option<Self> {
                let table = table.table(key)?;
                let read = table.kind([#((#words, (|table| Self::#variants(m::Keys::from_table(table))) as fn(&m::Table<'_>) -> Self)),*])?;
                Some(read(&table))
            }
        }
    })
}
